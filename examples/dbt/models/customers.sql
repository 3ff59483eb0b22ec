{{ config(materialized='table') }}

select id, name, city from {{ ref('raw_customers') }}
