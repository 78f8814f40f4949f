{{ config(materialized="table", indexes=[{"columns": ["id"], "unique": true}]) }}
select id, upper(region) as region, amount, day from {{ ref("sales") }}
