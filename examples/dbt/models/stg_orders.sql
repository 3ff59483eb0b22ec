select id, customer_id, status, (cents / 100)::number(12, 2) as amount, updated_on
from {{ ref('raw_orders') }}
