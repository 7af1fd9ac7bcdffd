# yaml-language-server: $schema=../cases.schema.json
cases:
  - {name: a GET, request: "GET /orders?id=1&id=2", expect: allow}
  - {name: a search by POST, request: POST /t/1, args: {q: shoes}, expect: allow}
  - {name: a GraphQL query, request: POST /graphql, args: {query: "{ me { id } }"}, expect: allow}
  - {name: a write with the scope, scopes: [write], request: POST /notes, body: plain text, expect: allow}
  - {name: a POST, request: POST /orders, args: {sku: a}, expect: denied, rule: read-only}
  - {name: a PUT, request: PUT /orders/1, body: plain text, expect: denied, rule: read-only}
  - {name: a DELETE with another scope, scopes: [read], request: DELETE /orders/1, expect: denied, rule: read-only}
  - {name: a GraphQL mutation, request: POST /graphql, args: {query: "mutation { quit }"}, expect: denied, rule: read-only}
  - {name: a write dressed as a GET, request: "GET /orders/1?_method=DELETE", expect: bad_request}
