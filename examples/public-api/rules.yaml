# Every rule that matches applies, all or none: a refused request uses up nobody's quota.
# Behind a load balancer, add trusted_proxies, or every client has the balancer's address.
rules:
  # What the whole service can take.
  - name: gateway
    limit: 5000/s
    lease: true

  # Callers with no valid API key, who may be guessing one.
  - name: anonymous
    except: {tenant: "*"}
    key: [ip]
    limit: 10/min

  # The program supplies tenant and plan. A tenant on no plan named here gets the rule's own limit.
  - name: tenant
    match: {tenant: "*"}
    key: [tenant]
    limit: 20/min
    plans:
      pro: 600/min

  # One costly endpoint.
  - name: exports
    match: {tenant: "*", method: POST, path: /v1/exports}
    key: [tenant]
    limit: 2/hour
    algorithm: sliding-log
    plans:
      pro: 30/hour

  # Starts afresh on the first of the month, in UTC. A request that the service fails is not billed.
  - name: monthly
    match: {tenant: "*"}
    key: [tenant]
    limit: 1,000/month
    refund_on: 5xx
    plans:
      pro: 1,000,000/month
