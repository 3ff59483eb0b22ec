-- With no target lag, each `dbt build` refreshes the table. With one, the server does.
{{ config(materialized='dynamic_table', snowflake_warehouse='unused') }}

select customers.city, sum(orders.amount) as revenue
from {{ ref('orders') }} as orders
join {{ ref('customers') }} as customers on customers.id = orders.customer_id
where orders.status = 'paid'
group by customers.city
