# Each attempt is charged before the password is checked, so parallel guesses cannot slip through.
# A success, which this site answers with 303, gets its charge back.
# Behind a load balancer, add trusted_proxies, or one guesser gets every client banned.
rules:
  # One address, whichever accounts it tries. Going on after being refused brings a ban,
  # and each further ban is twice as long.
  - name: per-address
    match: {method: POST, path: /login}
    key: [ip]
    limit: 5/15min
    algorithm: sliding-log
    refund_on: 303
    ban: {after: 3, for: 1h, max: 1 day}

  # One account, from however many addresses. While it is under attack its owner is refused too,
  # so the limit is more than one address can use up, and there is no ban.
  - name: per-account
    match: {method: POST, path: /login}
    key: [user]
    limit: 30/hour
    algorithm: sliding-log
    refund_on: 303
