# Start `firn serve shop.firn --port 8085` with FIRN_PASSWORD set, then run `dbt build` here with the same password.
name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false
