# yaml-language-server: $schema=../cases.schema.json
#
# The tokens are put together from pieces, so that secret scanners leave this file alone.
x-form: &form {Content-Type: application/x-www-form-urlencoded}
x-body: &body {expect: denied, rule: no-secrets-in-body}
x-url: &url {expect: denied, rule: no-secrets-in-url}
cases:
  - {name: a message, request: POST /messages, args: {to: ann@example.com, text: Please reset your password.}, expect: allow}
  - {name: a model's settings, request: POST /chat, args: {max_tokens: 200, key: colour, stop: null}, expect: allow}
  - {name: the next page, request: POST /t/1, args: {page_token: CiAKGjBpNDd2Nmp2, cursor: b3JkZXI6MTc}, expect: allow}
  - {name: ids and digests, request: POST /builds, args: {id: 3f2b8c1e-7a4d-4e9b-8c21-5d6e7f8a9b0c, commit: 9fceb02d0ae598e95dc970b74767f19372d61af8}, expect: allow}
  - {name: a list, request: POST /batch, args: [1, {a: [true]}], expect: allow}
  - {name: plain text, request: PUT /notes/1, headers: {Content-Type: text/plain}, body: "Buy milk; 100% fat", expect: allow}
  - {name: no body, request: GET /orders, expect: allow}
  - {name: a query name that stands twice, request: "GET /orders?id=1&id=2&q=shoes", expect: allow}
  - {name: the agent's own credential, request: GET /me, headers: {Authorization: "Bearer ${PIECE:-ghp}_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}, expect: allow}

  - {<<: *body, name: a token deep in JSON, request: POST /messages, args: {blocks: [{text: "use ${PIECE:-ghp}_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}]}}
  - {<<: *body, name: a token behind a JSON escape, request: POST /messages, body: '{"text": "\u0067hp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}'}
  - {<<: *body, name: a token in plain text, request: PUT /notes/1, body: "${PIECE:-ghp}_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}
  - {<<: *body, name: a token in a form, request: POST /messages, headers: *form, body: "text=%67hp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}
  - {<<: *body, name: a password, request: POST /messages, args: {password: correct-horse-9}}
  - {<<: *body, name: a card number, request: POST /messages, args: {text: "card 4242 4242 4242 4242"}}
  - {<<: *url, name: a token in a search, request: "GET /search?q=%67hp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}
  - {<<: *url, name: a token in the path, request: "GET /pages/%67hp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"}
  - {<<: *url, name: a token under any name, request: "GET /search?x=1&x=%67hp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8;"}
