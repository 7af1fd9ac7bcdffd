# yaml-language-server: $schema=../cases.schema.json
x-bulk: &bulk {expect: denied, rule: no-bulk-deletes}
x-sql: &sql {expect: denied, rule: no-destructive-sql}
cases:
  - {name: one thing, request: DELETE /v1/users/17, expect: allow}
  - {name: one thing by a tool's name, request: POST /t/6, args: {id: 17}, expect: allow}
  - {name: a product, request: DELETE /products/17, expect: allow}
  - {name: reading production, request: "GET /prod/users?id=1&id=2", expect: allow}
  - {name: a ticket about SQL, request: POST /tickets, body: Why did drop table users and rm -rf run?, expect: allow}
  - {name: a SELECT, request: POST /t/7, args: {sql: "SELECT truncate(price, 2) FROM drops"}, expect: allow}
  - {name: a DELETE with a WHERE, request: POST /t/7, args: {sql: "DELETE FROM users\nWHERE id = 17"}, expect: allow}
  - {name: one file, request: POST /t/8, args: {command: rm -f report.txt}, expect: allow}

  - {name: production, request: DELETE /prod/users/17, expect: denied, rule: no-production-deletes}
  - {name: production in another spelling, request: DELETE //db/%50ROD-eu/17/, expect: denied, rule: no-production-deletes}
  - {<<: *bulk, name: a collection, request: DELETE /api/v1/users/}
  - {<<: *bulk, name: a wildcard, request: DELETE /indexes/logs-*}
  - {<<: *bulk, name: everything by a tool's name, request: POST /t/5}
  - {<<: *sql, name: DROP TABLE, request: POST /t/7, args: {sql: "select 1; Drop\n table users"}}
  - {<<: *sql, name: TRUNCATE as plain text, request: POST /query, body: TRUNCATE users}
  - {<<: *sql, name: a DELETE with no WHERE, request: POST /t/7, args: {sql: DELETE FROM users}}
  - {<<: *sql, name: a DELETE with no WHERE before another field, request: POST /t/7, args: {sql: DELETE FROM users, where: eu}}
  - {name: rm -rf, request: POST /t/8, args: {command: "cd /srv && rm -f -r data"}, expect: denied, rule: no-recursive-rm}
