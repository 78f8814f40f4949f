{{ config(materialized="view") }}
select id, amount from {{ ref("cleaned") }} where amount > 5
