select sum(revenue) as total
from {{ ref('revenue_by_city') }}
having total <> (select sum(amount) from {{ ref('orders') }} where status = 'paid')
