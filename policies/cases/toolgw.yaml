# yaml-language-server: $schema=../toolgw.schema.json
#
# The config that the tables in this folder run against:
#   POLICY=payments toolgw check --config policies/cases/toolgw.yaml --cases policies/cases/payments.yaml
auth: {}
policies: ["../${POLICY}.yaml"]
upstreams:
  api:
    url: https://api.example.com
    unlisted: allow
    # These paths say nothing, so rules know the tools only by name.
    tools:
      search: {match: POST /t/1, effect: read}
      create_refund: {match: POST /t/2}
      transfer_issue: {match: POST /t/3}
      update_payee: {match: POST /t/4}
      delete_all_users: {match: POST /t/5}
      delete_user: {match: POST /t/6}
      run_sql: {match: POST /t/7}
      shell: {match: POST /t/8}
