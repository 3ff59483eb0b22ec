models:
  - name: orders
    description: Every order, as it was last seen.
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: { to: ref('customers'), field: id }
      - name: status
        data_tests:
          - accepted_values:
              arguments: { values: [open, paid] }
      - name: amount
        description: In whole units of currency.
