{{ config(materialized="incremental", unique_key="id") }}
select id, amount from {{ ref("cleaned") }}
{% if is_incremental() %} where id >= (select max(id) from {{ this }}) {% endif %}
