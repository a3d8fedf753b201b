openapi: 3.1.0
info:
  title: Tidegate
  version: '1'
  description: The HTTP API of tidegate serve. A request that is refused or malformed is charged nothing.
servers:
  - url: http://127.0.0.1:8080
security:
  - {}
  - token: []

paths:
  /v1/check:
    post:
      operationId: check
      summary: Charge a request if it may go ahead
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Question'}
            example: {attributes: {user: '42', path: /orders/7}, cost: 1}
      responses:
        '200': {$ref: '#/components/responses/Allowed'}
        '403': {$ref: '#/components/responses/Denied'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/batch:
    post:
      operationId: batch
      summary: Make many checks in one request
      description: Each check is decided on its own, in order. The body may have up to 1 MiB.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Batch'}
            example: {checks: [{attributes: {user: '42'}}, {attributes: {path: /shut}, cost: 2}]}
      responses:
        '200':
          description: A result for each check, whatever became of it.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {$ref: '#/components/schemas/Result'}}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/peek:
    post:
      operationId: peek
      summary: Ask about rate limits and bans, and charge nothing
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Question'}
            example: {attributes: {user: '42', path: /orders/7}, cost: 1}
      responses:
        '200': {$ref: '#/components/responses/Allowed'}
        '403': {$ref: '#/components/responses/Denied'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/reserve:
    post:
      operationId: reserve
      summary: Charge estimated costs, and get a ticket to correct them
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Question'}
            example: {attributes: {user: '42'}, costs: {tokens: 4000}}
      responses:
        '200': {$ref: '#/components/responses/Allowed'}
        '403': {$ref: '#/components/responses/Denied'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/settle:
    post:
      operationId: settle
      summary: Replace a ticket's estimates with the actual costs
      description: Any node that shares the store can settle a ticket, within an hour. It is safe to repeat.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Settlement'}
            example: {ticket: t2.…, costs: {tokens: 1250}}
      responses:
        '200':
          description: The ticket is settled.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Settled'}
        '503': {$ref: '#/components/responses/TryAgain'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/acquire:
    post:
      operationId: acquire
      summary: Check a request, and hold a slot under its concurrency rules
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Acquisition'}
            example: {attributes: {path: /reports/7}, ttl_ms: 60000}
      responses:
        '200': {$ref: '#/components/responses/Allowed'}
        '403': {$ref: '#/components/responses/Denied'}
        '429': {$ref: '#/components/responses/Limited'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/release:
    post:
      operationId: release
      summary: Free a slot, and say how its work ended
      description: It is safe to repeat.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Release'}
            example: {slot: s2.…, status: 200}
      responses:
        '200':
          description: The slot is free.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Released'}
        '503': {$ref: '#/components/responses/TryAgain'}
        '421': {$ref: '#/components/responses/OtherNode'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '408': {$ref: '#/components/responses/TooSlow'}
        '413': {$ref: '#/components/responses/TooLarge'}

  /v1/forward-auth:
    get:
      operationId: forwardAuth
      summary: Decide for Caddy or Traefik
      description: Served with --forward-auth, to trusted proxies, for any method.
      security: []
      parameters:
        - {$ref: '#/components/parameters/For'}
        - {$ref: '#/components/parameters/Method'}
        - {$ref: '#/components/parameters/Host'}
        - {$ref: '#/components/parameters/Uri'}
      responses:
        '204': {description: The request may go ahead.}
        '400': {$ref: '#/components/responses/BadRequest'}
        '403': {$ref: '#/components/responses/Refusal'}
        '429': {$ref: '#/components/responses/Refusal'}
        '503': {$ref: '#/components/responses/Refusal'}

  /v1/auth-request:
    get:
      operationId: authRequest
      summary: Decide for nginx
      description: Served with --forward-auth, to trusted proxies, for any method.
      security: []
      parameters:
        - {$ref: '#/components/parameters/For'}
        - {$ref: '#/components/parameters/Method'}
        - {$ref: '#/components/parameters/Host'}
        - {$ref: '#/components/parameters/Uri'}
      responses:
        '204': {description: The request may go ahead.}
        '403':
          description: The request may not go ahead.
          headers:
            Tidegate-Status:
              description: The status that /v1/forward-auth would have answered.
              required: true
              schema: {type: integer}

  /v1/ingress-nginx:
    get:
      operationId: ingressNginx
      summary: Decide for ingress-nginx's auth-url
      description: Served with --forward-auth, to trusted proxies, for any method.
      security: []
      parameters:
        - {$ref: '#/components/parameters/For'}
        - {name: X-Original-Method, in: header, required: true, description: The client's method., schema: {type: string}}
        - {name: X-Original-URL, in: header, required: true, description: The URL that the client asked for., schema: {type: string}}
        - {name: host, in: query, description: The host that nginx routed by., schema: {type: string}}
      responses:
        '204': {description: The request may go ahead.}
        '403':
          description: The request may not go ahead.
          headers:
            Tidegate-Status:
              description: The status that /v1/forward-auth would have answered.
              required: true
              schema: {type: integer}

  /healthz:
    get:
      operationId: health
      summary: Learn that the process is serving
      security: []
      responses:
        '200':
          description: It is, whatever the state of its store.
          content:
            text/plain:
              schema: {type: string}

  /readyz:
    get:
      operationId: ready
      summary: Learn whether the node should be sent traffic
      security: []
      responses:
        '200':
          description: It has its bans and overrides, or has waited 30 seconds for a failing store. This answer never changes back.
          content:
            text/plain:
              schema: {type: string}
        '503':
          description: It is still waiting for them.
          content:
            text/plain:
              schema: {type: string}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed only if the server was given a token.}

  parameters:
    For: {name: X-Forwarded-For, in: header, required: true, schema: {type: string}, example: 203.0.113.9}
    Method: {name: X-Forwarded-Method, in: header, required: true, schema: {type: string}, example: POST}
    Host: {name: X-Forwarded-Host, in: header, schema: {type: string}, example: shop.example}
    Uri: {name: X-Forwarded-Uri, in: header, required: true, schema: {type: string}, example: '/orders/7?page=2'}

  headers:
    RateLimit:
      description: What remains of the tightest limit, such as "per-user";r=50;t=30;a=50;w=30.
      schema: {type: string}
    RateLimit-Policy:
      description: Every limit that applied, such as "per-user";q=100;w=60.
      schema: {type: string}
    Retry-After:
      description: Seconds to wait, rounded up. It is left out if a limit of 0 refused.
      schema: {type: integer}

  responses:
    Allowed:
      description: The request may go ahead.
      headers:
        RateLimit: {$ref: '#/components/headers/RateLimit'}
        RateLimit-Policy: {$ref: '#/components/headers/RateLimit-Policy'}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Answer'}
    Denied:
      description: The request is on the deny list.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Answer'}
    Limited:
      description: A quota is spent, or the key is banned.
      headers:
        Retry-After: {$ref: '#/components/headers/Retry-After'}
        RateLimit: {$ref: '#/components/headers/RateLimit'}
        RateLimit-Policy: {$ref: '#/components/headers/RateLimit-Policy'}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Answer'}
    Unavailable:
      description: There is no room, a breaker is open or a store has failed. A problem means that no decision was made.
      headers:
        Retry-After: {$ref: '#/components/headers/Retry-After'}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Answer'}
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Refusal:
      description: The request may not go ahead, or the caller is no trusted proxy.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    BadRequest:
      description: The request is malformed, or a cost can never fit.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Unauthorized:
      description: The API's token is missing or wrong, which is a problem. An answer says that the request lacks a required attribute.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Answer'}
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    TooSlow:
      description: The body did not arrive in time.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    TooLarge:
      description: The body is over 64 KiB.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    OtherNode:
      description: Only the node that gave the slot can free all of it.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    TryAgain:
      description: The store did not confirm the change.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}

  schemas:
    Attributes:
      description: Such as ip, method, host, path, header.NAME, user and tenant.
      type: object
      maxProperties: 64
      additionalProperties: {type: [string, number, boolean, 'null']}
    Cost:
      description: Weighs on the rules that have no cost of their own. A question that leaves it out costs 1.
      type: integer
      format: int64
      minimum: 0
      maximum: 1000000000000
    Costs:
      description: Each is charged only by the rules that name it.
      type: object
      maxProperties: 64
      additionalProperties: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
    Timeout:
      description: How long the caller will wait. A rule's queue refuses instead of holding it longer. 0 sets no bound.
      type: integer
      minimum: 0

    Question:
      type: object
      additionalProperties: false
      properties:
        attributes: {$ref: '#/components/schemas/Attributes'}
        cost: {$ref: '#/components/schemas/Cost'}
        costs: {$ref: '#/components/schemas/Costs'}
        timeout_ms: {$ref: '#/components/schemas/Timeout'}
    Batch:
      type: object
      additionalProperties: false
      properties:
        checks: {type: array, maxItems: 1000, items: {$ref: '#/components/schemas/Question'}}
        timeout_ms: {$ref: '#/components/schemas/Question/properties/timeout_ms'}
        skip_queues:
          type: boolean
          description: Leave undecided the checks that meet a rule with a queue, so that the answer waits for none.
        any_order:
          type: boolean
          description: Decide side by side the checks that need round trips of their own, such as those that span Cluster slots, as separate requests would be.
    Result:
      type: object
      description: A check's answer, or else its error, or else that it was skipped.
      required: [allowed]
      properties:
        status: {type: integer, description: What /v1/check would have answered.}
        error: {type: string, description: Why the check was not decided.}
        skipped: {type: boolean, description: The check meets a queue and was not decided.}
        allowed: {$ref: '#/components/schemas/Answer/properties/allowed'}
        degraded: {$ref: '#/components/schemas/Answer/properties/degraded'}
        retry_after_ms: {$ref: '#/components/schemas/Answer/properties/retry_after_ms'}
        shut: {$ref: '#/components/schemas/Answer/properties/shut'}
        limits: {$ref: '#/components/schemas/Answer/properties/limits'}
        unenforced: {$ref: '#/components/schemas/Answer/properties/unenforced'}
        ticket: {$ref: '#/components/schemas/Answer/properties/ticket'}
        slot: {$ref: '#/components/schemas/Answer/properties/slot'}
    Acquisition:
      type: object
      additionalProperties: false
      properties:
        attributes: {$ref: '#/components/schemas/Attributes'}
        cost: {$ref: '#/components/schemas/Cost'}
        costs: {$ref: '#/components/schemas/Costs'}
        timeout_ms: {$ref: '#/components/schemas/Timeout'}
        ttl_ms: {type: integer, minimum: 1, maximum: 3600000, default: 30000, description: When the slot expires unless it is released.}
    Answer:
      type: object
      additionalProperties: false
      required: [allowed, degraded, retry_after_ms, limits]
      properties:
        allowed: {type: boolean}
        degraded: {type: boolean, description: The store failed and a rule's failure policy decided.}
        retry_after_ms: {type: integer, format: int64, minimum: 0}
        shut: {type: boolean, description: "True if a limit of 0 refused. No retry would pass, and retry_after_ms is 0."}
        limits: {type: array, items: {$ref: '#/components/schemas/Limit'}}
        unenforced: {type: array, items: {type: string}, description: Rules that apply but take effect only through /v1/acquire.}
        ticket: {type: string, description: Given by /v1/reserve when it allows. Keep it from end users.}
        slot: {type: string, description: Given by /v1/acquire when it allows. Keep it from end users.}
    Limit:
      type: object
      additionalProperties: false
      required: [name, reset_after_ms]
      properties:
        name: {type: string}
        limit: {type: integer, format: int64, minimum: 0, description: "Left out if the rule sets no quota, as for an unlimited plan or a breaker."}
        remaining: {type: integer, format: int64, minimum: 0, description: Left out with limit.}
        used: {type: integer, format: int64, minimum: 0, description: "Only from /v1/peek: what the key has used, overage included. Left out if that is not known."}
        overage: {type: integer, format: int64, minimum: 1, description: "How much the key has used past limit, under a rule that allows overage."}
        unlimited: {type: boolean, description: True if a plan or an override lifts the rule's rate limit.}
        reset_after_ms: {type: integer, format: int64, minimum: 0}
        reason: {type: string, enum: [limited, banned, unidentified, store_failed, overloaded, breaker_open], description: Set if this rule refused.}

    Settlement:
      description: Give at least one cost. Those left out stay as estimated.
      type: object
      additionalProperties: false
      required: [ticket]
      properties:
        ticket: {type: string}
        cost: {$ref: '#/components/schemas/Cost'}
        costs: {$ref: '#/components/schemas/Costs'}
    Settled:
      type: object
      additionalProperties: false
      required: [settled]
      properties:
        settled: {type: boolean, description: False if an earlier call had settled the ticket.}

    Release:
      type: object
      additionalProperties: false
      required: [slot]
      properties:
        slot: {type: string}
        status: {type: integer, minimum: 100, maximum: 599, description: The HTTP status that the work ended with.}
    Released:
      type: object
      additionalProperties: false
      required: [released]
      properties:
        released: {type: boolean, description: False if the slot is known to have been released or to have expired before.}

    Problem:
      description: RFC 9457.
      type: object
      additionalProperties: false
      required: [title, status]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        violated-policies: {type: array, items: {type: string}}
