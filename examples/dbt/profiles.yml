shop:
  target: firn
  outputs:
    firn:
      type: snowflake
      host: 127.0.0.1
      port: "{{ env_var('FIRN_PORT', '8085') | int }}"
      protocol: http
      account: firn
      user: firn
      password: "{{ env_var('FIRN_PASSWORD') }}"
      database: main
      schema: shop
      threads: 4
