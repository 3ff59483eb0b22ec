{{ config(materialized='incremental', unique_key='id', persist_docs={'relation': true, 'columns': true}) }}

select * from {{ ref('stg_orders') }}
{% if is_incremental() %}
where updated_on > (select max(updated_on) from {{ this }})
{% endif %}
