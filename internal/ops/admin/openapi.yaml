# The paths. What they refer to is in openapi_components.yaml, and the two are served as one.
openapi: 3.1.0
info:
  title: toolgw admin API
  version: "1"
  description: >-
    What operators call. The role in an operation's security is the permission that it needs. Answers may gain
    fields, and requests with unknown fields are refused. A list ends when a page has no next; a page before that may
    be empty. If a request's reason was cut to 1000 characters, or a secret in it was masked, the answer says so in
    the header Toolgw-Warning, which is percent-encoded.
servers: [{url: /}]
paths:
  /healthz:
    get:
      operationId: getHealth
      summary: The process is up.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
    head:
      operationId: headHealth
      summary: The process is up.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
  /readyz:
    get:
      operationId: getReadiness
      summary: The gateway can take calls. If not, the body names the cause.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "503": {$ref: "#/components/responses/Status"}
    head:
      operationId: headReadiness
      summary: The gateway can take calls. If not, the body names the cause.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "503": {$ref: "#/components/responses/Status"}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus.
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
  /v1/calls:
    get:
      operationId: listCalls
      description: A search lists the calls that are running first. Each row is as it stands now.
      summary: List calls, newest first. For pending or unknown, the actions that are so now. The pending ones are followed by the queued calls, oldest first.
      security: [{operator: [view]}]
      parameters:
        - {$ref: "#/components/parameters/agent"}
        - {$ref: "#/components/parameters/user"}
        - {$ref: "#/components/parameters/run"}
        - {$ref: "#/components/parameters/upstream"}
        - {$ref: "#/components/parameters/tool"}
        - {$ref: "#/components/parameters/outcome"}
        - {name: search, in: query, description: "Exactly this value as a call's id, a path segment, a query value, a key, or a short value in its arguments or result.", schema: {type: string, maxLength: 256}}
        - {name: decision, in: query, description: "One or more decisions, with commas between them.", schema: {type: string}}
        - {name: group, in: query, description: "A series of the chart in the console's overview.", schema: {type: string}}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Calls"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/calls/{id}:
    get:
      operationId: showCall
      summary: Show a call, and where its action stands now.
      security: [{operator: [view]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Call"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/calls/{id}/resolve:
    post:
      operationId: resolveCall
      summary: Give an unknown action its outcome, or a done one its missing result.
      description: It is refused with 409 if the action was sent again after this call.
      security: [{operator: [operate]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ResolveRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Resolution"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/calls/{id}/cancel:
    post:
      operationId: cancelCall
      summary: Withdraw a queued write or an approved call that the gateway has yet to send.
      description: >-
        The id is that of the call, of one of its retries, or of its approval. It is refused with 409 if the call is being
        sent, has ended in another way, or is not queued. If the answer has the outcome unknown, the call may have run already.
      security: [{operator: [operate]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CancelRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Delivery"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/deliveries:
    get:
      operationId: listDeliveries
      summary: List the queued writes and approved calls that the gateway has yet to deliver, oldest first.
      security: [{operator: [view]}]
      parameters:
        - {$ref: "#/components/parameters/agent"}
        - {$ref: "#/components/parameters/user"}
        - {$ref: "#/components/parameters/run"}
        - {$ref: "#/components/parameters/upstream"}
        - {$ref: "#/components/parameters/tool"}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Deliveries"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: List requests for approval.
      security: [{operator: [view]}]
      parameters:
        - {name: state, in: query, description: A state or all., schema: {type: string, default: pending}}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Approvals"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/approvals/{id}:
    get:
      operationId: showApproval
      summary: Show a request, with what it would send. If its watched object has changed, it becomes outdated and gets a successor.
      security: [{operator: [view]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/approvals/{id}/approve:
    post:
      operationId: approve
      summary: Add an approval. With enough of them the call runs once, when its agent sends it again, or at once if the request has send.
      security: [{operator: [approve]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/approvals/{id}/deny:
    post:
      operationId: deny
      summary: Refuse the call, or withdraw an approval that is not yet used. The model reads the reason.
      security: [{operator: [approve]}]
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/runs:
    get:
      operationId: listRuns
      summary: List runs, the last active first. A page of long runs may be short.
      security: [{operator: [view]}]
      parameters:
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Runs"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/journal:
    get:
      operationId: showRun
      summary: Show a run's steps.
      security: [{operator: [view]}]
      parameters: [{name: run, in: query, required: true, description: The run's id or handle., schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Journal"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/journal/snapshot:
    get:
      operationId: snapshotRun
      summary: Two lines, a run's CaseFile and its signature.
      security: [{operator: [view]}]
      parameters: [{name: run, in: query, required: true, description: The run's id or handle., schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/report:
    get:
      operationId: reportRuns
      summary: Sum up runs, by agent and by model.
      security: [{operator: [view]}]
      parameters: [{$ref: "#/components/parameters/since"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/rollback:
    post:
      operationId: rollback
      summary: Undo writes, newest first. Each line of the answer is a Progress.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RollbackRequest"}}}}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {type: string, x-line: {$ref: "#/components/schemas/Progress"}}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/revocations:
    get:
      operationId: listRevocations
      summary: List what is revoked.
      security: [{operator: [view]}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Revocations"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/revoke:
    post:
      operationId: revoke
      summary: Take access away, on every replica, before answering.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RevokeRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/restore:
    post:
      operationId: restore
      summary: Give back what was revoked.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RestoreRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tokens:
    post:
      operationId: makeToken
      summary: Make a token for an agent.
      security: [{operator: [operate]}, {operator: [mint]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TokenRequest"}}}}
      responses:
        "201": {description: Created, content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/launches:
    post:
      operationId: beginLaunch
      summary: Record the start of a launch, and make a token that works for 8 seconds after each renewal.
      security: [{operator: [operate]}, {operator: [mint]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LaunchRequest"}}}}
      responses:
        "201": {description: Created, content: {application/json: {schema: {$ref: "#/components/schemas/Launch"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/launches/renew:
    post:
      operationId: renewLaunch
      summary: Keep a launch's token working. Call it every 2 seconds.
      security: [{leaseKey: []}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Renewal"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/LaunchState"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/launches/end:
    post:
      operationId: endLaunch
      summary: Stop a launch's token for good, and record how the launch ended.
      security: [{leaseKey: []}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Exit"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/LaunchState"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/pins:
    get:
      operationId: listPins
      summary: List pinned tools, a page for each upstream.
      security: [{operator: [view]}]
      parameters: [{$ref: "#/components/parameters/cursor"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pins"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/pins/show:
    get:
      operationId: showPin
      summary: Show a tool's pinned and offered definitions.
      security: [{operator: [view]}]
      parameters: [{name: id, in: query, required: true, description: UPSTREAM.TOOL, schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/pins/accept:
    post:
      operationId: acceptPin
      summary: Accept the offered definition that has a digest.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/AcceptRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/logins:
    get:
      operationId: listLogins
      summary: List the MCP servers that can have a login, with its state.
      security: [{operator: [view]}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Logins"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/logins/{id}/begin:
    post:
      operationId: beginLogin
      summary: Start a sign-in, and get the provider's page.
      security: [{operator: [operate]}]
      parameters: [{name: id, in: path, required: true, description: The upstream's name., schema: {type: string}}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/BeginLoginRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/LoginAttempt"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/logins/{id}/finish:
    post:
      operationId: finishLogin
      summary: End a sign-in with what the browser brought back, and store the login.
      security: [{operator: [operate]}]
      parameters: [{name: id, in: path, required: true, description: The upstream's name., schema: {type: string}}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/FinishLoginRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Login"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/logins/{id}/logout:
    post:
      operationId: logout
      summary: Delete a login, and ask the provider to revoke its token.
      security: [{operator: [operate]}]
      parameters: [{name: id, in: path, required: true, description: The upstream's name., schema: {type: string}}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LogoutRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Logout"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/policies/{version}:
    get:
      operationId: showPolicy
      summary: Show one version of the policy.
      security: [{operator: [view]}]
      parameters:
        - {name: version, in: path, required: true, description: A policy_version or current., schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/ca:
    get:
      operationId: showCA
      summary: Show the certificates with which the forward proxy ends TLS. Any permission will do.
      security: [{operator: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/CA"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/observed:
    get:
      operationId: observed
      summary: Sum up what enforce would have changed in observe mode, and the doubtful stops in either mode.
      security: [{operator: [view]}]
      parameters:
        - {$ref: "#/components/parameters/agent"}
        - {$ref: "#/components/parameters/user"}
        - {$ref: "#/components/parameters/run"}
        - {$ref: "#/components/parameters/upstream"}
        - {$ref: "#/components/parameters/tool"}
        - {$ref: "#/components/parameters/outcome"}
        - {$ref: "#/components/parameters/since"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Observations"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/audit/export:
    get:
      operationId: exportAudit
      summary: The audit log, or the batches that hold the calls of a period, as signed JSON lines.
      security: [{operator: [view]}]
      parameters:
        - {name: since, in: query, description: "Only calls that began at this time or later: an age such as 30d, a date in UTC, or a time in RFC 3339.", schema: {type: string}}
        - {name: until, in: query, description: "Only calls that began before this time. A date includes its whole day.", schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/audit/verify:
    get:
      operationId: verifyAudit
      summary: Check the audit log. It is intact if there are no faults.
      security: [{operator: [view]}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/AuditReport"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/audit/keys:
    get:
      operationId: auditKeys
      summary: List the public keys that verify the audit log.
      security: [{operator: [view]}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/PublicKeys"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/backup:
    post:
      operationId: backup
      summary: Copy the embedded store, as a tar.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}
      responses:
        "200": {description: OK, content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/store:
    get:
      operationId: showStore
      summary: Say whether the history in PostgreSQL can be read.
      security: [{operator: [view]}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/StoreStatus"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/store/accept:
    post:
      operationId: acceptLoss
      summary: Accept that the store has lost data, so that every gateway takes writes again.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Acceptance"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/store/detach:
    post:
      operationId: detachHistory
      summary: Give up the history that has moved to PostgreSQL, so that every gateway uses Redis alone.
      security: [{operator: [operate]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Detachment"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/console-links:
    post:
      operationId: makeConsoleLink
      summary: Make a link that signs its operator in to the console, in one browser.
      security: [{operator: [view]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}
      responses:
        "201": {description: Created, content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/openapi.json:
    get:
      operationId: describe
      summary: This description.
      security: [{operator: [view]}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, required: [openapi, paths]}}}}
        default: {$ref: "#/components/responses/Refusal"}
