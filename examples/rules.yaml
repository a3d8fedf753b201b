# Every rule that matches a request applies, all or none. docs/rules.md describes each field.
rules:
  # No key: one limit for all traffic.
  - name: gateway
    limit: 5000/s

  # Each client address may send 5 requests at once, and then one every 3 seconds.
  - name: per-client
    key: [ip]
    limit: 20/min
    burst: 5

  # Callers of the API or the middleware supply attributes such as user and plan.
  - name: per-user
    match: {user: "*"}
    key: [user]
    limit: 100/min
    plans:
      pro: 1000/min

  # Exactly 50 in any quarter of an hour, for each API key.
  - name: orders
    match: {method: POST, path: /orders/**}
    key: [header.X-Api-Key]
    limit: 50/15min
    algorithm: sliding-log

  # Counted and reported but never refusing, to see what a stricter limit would do.
  - name: stricter-candidate
    key: [ip]
    limit: 10/min
    shadow: true
