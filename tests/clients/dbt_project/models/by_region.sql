{{ config(materialized="materialized_view", indexes=[{"columns": ["region"], "unique": true}]) }}
select region, sum(amount) as total from {{ ref("cleaned") }} group by region
