http:
  middlewares:
    tidegate:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/forward-auth
        # Traefik then writes every X-Forwarded header itself.
        trustForwardHeader: false

  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [tidegate]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
