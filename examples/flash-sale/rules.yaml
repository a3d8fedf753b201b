# Every rule that matches applies, all or none: a buyer who is turned away keeps their two purchases.
rules:
  # The orders that the whole fleet takes. With a lease, each node turns the crowd away
  # without asking Redis.
  - name: sale
    match: {method: POST, path: /buy}
    limit: 100/s
    lease: true
    fallback: {handler: busy}

  # Two each. An order that fails is given back. No node can keep this promise alone, so
  # while Redis is down the sale pauses. Each try past the cap costs a trip to Redis, until the
  # ban lets every node refuse that buyer by itself.
  - name: per-buyer
    match: {method: POST, path: /buy}
    key: [buyer]
    limit: 2/day
    algorithm: sliding-log
    refund_on: [4xx, 5xx]
    on_store_error: deny
    ban: {after: 10}

  # The orders that one node works on at once. A few more wait briefly, and the rest are turned away.
  - name: checkout
    match: {method: POST, path: /buy}
    concurrency: 10
    queue: {size: 50, wait: 1s}
    fallback: {handler: busy}
