components:
  securitySchemes:
    operator: {type: http, scheme: bearer, description: "An operator's fixed token, or an ID token from the provider of admin.oidc. It may come in Toolgw-Token instead."}
    leaseKey: {type: http, scheme: bearer, description: "The lease_key of a launch. It may come in Toolgw-Token instead."}
  responses:
    Status: {description: One line of text., content: {text/plain: {schema: {type: string}}}}
    Refusal:
      description: 401 without a token, 403 without the permission, 503 without the store, the history in PostgreSQL or the identity provider, else a fault in the request.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    agent: {name: agent, in: query, schema: {type: string}}
    user: {name: user, in: query, schema: {type: string}}
    run: {name: run, in: query, description: An id or a handle., schema: {type: string}}
    upstream: {name: upstream, in: query, schema: {type: string}}
    tool: {name: tool, in: query, description: TOOL or UPSTREAM.TOOL., schema: {type: string}}
    outcome: {name: outcome, in: query, schema: {$ref: "#/components/schemas/OutcomeNow"}}
    since: {name: since, in: query, description: "A duration such as 15m or 2d, a date, or a time in RFC 3339.", schema: {type: string}}
    cursor: {name: cursor, in: query, description: The next of the page before., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
  schemas:
    Outcome: {type: string, enum: [done, failed, not_run, pending, unknown]}
    OutcomeNow: {type: string, enum: [done, failed, not_run, pending, unknown, undone]}
    UndoMark: {type: string, enum: [possible, done, failed, unknown], description: "With failed or unknown, the last undo was so, and a rollback stops there."}
    RunState:
      type: string
      enum: [running, finished, waiting, unknown, stopped, rolling_back, rolled_back, partly_rolled_back, rollback_stopped, rollback_interrupted]
    RunRollback:
      type: object
      description: The last rollback that has covered the run.
      required: [operator, time]
      properties:
        operator: {type: string}
        reason: {type: string}
        time: {type: string, format: date-time}
        agent: {type: string, description: "Set if it was a rollback of this agent's writes."}
    StoreStatus:
      type: object
      required: [id, history_away]
      properties:
        id: {type: string}
        history_away: {type: boolean}
    Effect: {type: string, enum: [read, idempotent, write, ""], description: Empty for a call that was not read.}
    Kind: {type: string, enum: [token, agent, user, run, upstream, tool, all]}
    Redacted: {description: Any JSON value from an agent or a tool. Its secrets are masked.}
    Problem:
      type: object
      required: [status, title, detail]
      properties:
        status: {type: integer}
        title: {type: string}
        detail: {type: string}
    Reason:
      type: object
      properties:
        reason: {type: string, description: "Why, for the audit log."}
    Call:
      type: object
      required: [id, type, time, call_id, agent, user, run, act, model, upstream, tool, method, path, args, decision,
        rule, policy_version, outcome, attempts, result, duration_ms]
      properties:
        id: {type: string}
        type: {type: string, enum: [call, intent, count]}
        time: {type: string, format: date-time}
        count: {type: integer, description: "For the type count, how many refusals it stands for."}
        since: {type: string, format: date-time, description: "For the type count, when the first of them came."}
        call_id: {type: string}
        issuer: {type: string}
        agent: {type: string}
        user: {type: string}
        run: {type: string}
        act: {type: array, items: {type: string}}
        token_id: {type: string}
        model: {type: string}
        upstream: {type: string}
        tool: {type: string}
        effect: {$ref: "#/components/schemas/Effect"}
        method: {type: string}
        path: {type: string}
        query: {$ref: "#/components/schemas/Redacted"}
        headers: {$ref: "#/components/schemas/Redacted"}
        args: {$ref: "#/components/schemas/Redacted"}
        agent_reason: {type: string, description: "Why the agent says that it made the call."}
        kind: {type: string, enum: [model, trace, sign_in], description: "Set for a model call, an SDK's upload of traces, and a sign-in."}
        input_tokens: {type: integer, description: "What a model call has cost, as is output_tokens. A replay costs none."}
        output_tokens: {type: integer}
        delivery_id: {type: string, description: "The stored call that this call was told of, or that the gateway sent with it."}
        launch: {type: string, description: "The life of the agent's process that made the call."}
        resumed: {type: string, description: "The call of an earlier launch whose kept answer this call got."}
        live: {type: string, description: "Why a call of a later launch got no kept answer."}
        decision: {type: string, description: "sent, replayed, fallback, passed, closed or a problem code."}
        rule: {type: string}
        policy_version: {type: string}
        outcome: {$ref: "#/components/schemas/OutcomeNow", description: "From listCalls and showCall, as it stands now. In a case file, as it was recorded."}
        recorded_outcome: {$ref: "#/components/schemas/Outcome", description: "What the agent was told at the time."}
        undo: {$ref: "#/components/schemas/UndoMark"}
        undo_call: {type: string, description: "The call that took its action back, or last tried to."}
        undone_by: {type: string, description: "The operator who took it back by hand."}
        run_handle: {type: string, description: "Names its run, if run is partly redacted."}
        summary: {type: string, description: "One redacted line with the field that a search has found, the payee, the amount and the first arguments."}
        settled_by: {type: string, description: "Only from showCall. The operator who gave its action the outcome, or verify, task or late answer."}
        settled_reason: {type: string}
        idempotency_key: {type: string, description: "The agent's own key."}
        attempts: {type: integer}
        observed: {type: boolean}
        would: {type: string, description: "In observe mode, what enforce would have decided."}
        fallback: {type: string, enum: [url, stale, static]}
        guess: {type: string, description: "Why its name made it go by retry."}
        doubtful: {type: boolean, description: "It was stopped as a retry, but may have been meant."}
        when: {type: string, description: "With guess or doubtful, the condition that picks its operation out of its route."}
        action: {type: string, description: "The id of the first call of its action."}
        action_key: {type: string}
        action_outcome: {$ref: "#/components/schemas/Outcome", description: "Only from showCall, and in lists of pending or unknown actions."}
        delivery: {$ref: "#/components/schemas/Delivery", description: "Only from showCall and listCalls."}
        lacks_result: {type: boolean, description: "Its action is done, and has no answer for its retries."}
        sent_again_as: {type: string, description: "The call that sent its action again after it. Resolve that one."}
        retries_held: {type: boolean, description: "With the action_outcome unknown, whether a retry that came now would be refused."}
        retries_held_until: {type: string, format: date-time, description: "When that ends, if it does before the action is resolved."}
        retries_not_held_because: {type: string}
        follows: {type: string, description: "If it was not sent, the call that had last sent its action."}
        recovered: {type: boolean, description: "It got a result that verify or an operator gave."}
        approval_id: {type: string}
        side: {type: string, description: "The kind of a call of the gateway's own."}
        about: {type: string, description: "The call or action that a side call concerns."}
        status: {type: integer}
        result: {$ref: "#/components/schemas/Redacted"}
        detail: {type: string}
        error: {type: string}
        duration_ms: {type: number}
        store_time: {type: integer, description: "When the call began on the store's clock, in Unix microseconds."}
    Delivery:
      type: object
      required: [id, state, outcome, agent, user, run, upstream, tool, method, path, tries, queued, expires]
      properties:
        id: {type: string, description: "That of the call that was kept."}
        state: {type: string, enum: [queued, sending, unknown, done, failed, refused, expired, cancelled, dropped]}
        outcome: {$ref: "#/components/schemas/Outcome"}
        detail: {type: string, description: "Why it waits, or how it ended."}
        cancelled_by: {type: string}
        agent: {type: string}
        user: {type: string}
        run: {type: string}
        upstream: {type: string}
        tool: {type: string}
        method: {type: string}
        path: {type: string}
        summary: {type: string, description: "One redacted line with the payee, the amount and the first arguments."}
        approval_id: {type: string, description: "The approval whose call it is."}
        tries: {type: integer}
        sent_by: {type: string, description: "The call with which the gateway sent it."}
        queued: {type: string, format: date-time}
        expires: {type: string, format: date-time}
    Deliveries:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Delivery"}}
        next: {type: string}
    CancelRequest:
      type: object
      properties:
        reason: {type: string}
    ResolveRequest:
      type: object
      required: [outcome]
      properties:
        outcome: {type: string, enum: [done, not_run]}
        result: {description: "With done, any JSON value but null. Retries get it in place of the lost answer."}
        force: {type: boolean, description: "Free it although its gateway may still be sending."}
        reason: {type: string}
    Resolution:
      type: object
      required: [id, outcome]
      properties:
        id: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
    Approval:
      type: object
      required: [id, state, created, expires, rule, call_id, agent, user, run, upstream, tool, method, path]
      properties:
        id: {type: string}
        state: {type: string, enum: [pending, approved, denied, used, outdated, expired, unclaimed]}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        rule: {type: string}
        call_id: {type: string}
        agent: {type: string}
        user: {type: string}
        act: {type: array, items: {type: string}}
        run: {type: string}
        upstream: {type: string}
        tool: {type: string}
        method: {type: string}
        path: {type: string}
        summary: {type: string, description: "One redacted line with the payee, the amount and the first arguments."}
        needs:
          type: array
          description: Who has to approve. All must be met.
          items:
            type: object
            required: [rule, count]
            properties:
              rule: {type: string}
              by: {type: array, items: {type: string}}
              count: {type: integer}
        still_needed: {type: string, description: "What a pending request lacks, in words."}
        decisions: {type: array, description: Oldest first., items: {$ref: "#/components/schemas/Decision"}}
        operator: {type: string, description: "This, reason and decided are those of the last decision."}
        reason: {type: string}
        decided: {type: string, format: date-time}
        send: {type: boolean, description: "The gateway sends the call once it is approved. Otherwise its agent has to send it again."}
        not_sent: {type: string, description: "Why the gateway does not send the call, although the policy has or had send."}
        delivery_id: {type: string, description: "The id under which the gateway sends the approved call."}
        action: {type: string}
        successor: {type: string, description: "The request that has taken the place of an outdated one."}
        revoked: {type: string, enum: [agent, user, run, token, tool, upstream, all], description: "The revocation that stops the call of an open request."}
        message: {type: string, description: "This and the fields below come only from showApproval."}
        query: {$ref: "#/components/schemas/Redacted"}
        headers: {$ref: "#/components/schemas/Redacted"}
        args: {$ref: "#/components/schemas/Redacted"}
        watched: {$ref: "#/components/schemas/Redacted"}
        policy_version: {type: string, description: "That of the policy which asked."}
        agent_reason: {type: string, description: "Why the agent says that it made the call. Nothing has checked it."}
        shared: {type: boolean, description: "In a case file, a call outside the run made or used the request."}
        whole_path: {type: string, description: "Present if path is cut."}
        select: {type: string, description: "The expression for the only part of watched that must not change."}
        selected: {$ref: "#/components/schemas/Redacted"}
        watched_at: {type: string, format: date-time, description: "When the object of an open request was last read."}
        objection: {type: string, description: "Why the operator who asks cannot approve this pending request, even with the permission."}
        watch_error: {type: string, description: "Why it could not be read again just now."}
        shortened: {type: boolean, description: "More than secrets was left out."}
        unshown: {type: array, items: {type: string}, description: "A sentence about each part that could not be shown whole."}
        payments:
          type: object
          description: The payees and amounts in each part that could not be shown whole.
          properties:
            query: {$ref: "#/components/schemas/Redacted"}
            args: {$ref: "#/components/schemas/Redacted"}
            watched: {$ref: "#/components/schemas/Redacted"}
        previous: {type: string, description: "The last request for the same content."}
        watched_before: {$ref: "#/components/schemas/Redacted"}
        ran_as: {type: string}
        rolled_back: {$ref: "#/components/schemas/Decision"}
    Decision:
      type: object
      required: [kind, operator, time]
      properties:
        id: {type: string}
        kind: {type: string, enum: [approval, denial, withdrawal, rollback]}
        operator: {type: string}
        groups: {type: array, items: {type: string}, description: "The approver's groups that a need names."}
        reason: {type: string}
        time: {type: string, format: date-time}
    Run:
      type: object
      required: [id, agent, user, model, last, steps]
      properties:
        id: {type: string}
        agent: {type: string}
        user: {type: string}
        model: {type: string}
        last: {type: string, format: date-time}
        handle: {type: string, description: "Names the run, if its id is partly redacted."}
        state: {$ref: "#/components/schemas/RunState"}
        detail: {type: string, description: "Why it has that state."}
        state_call: {type: string, description: "The call that the state is about."}
        rollback: {$ref: "#/components/schemas/RunRollback"}
        steps: {type: integer}
        more_steps: {type: boolean, description: "Only the steps of its last 500 calls were counted."}
    Journal:
      type: object
      required: [id, time, steps]
      properties:
        id: {type: string}
        time: {type: string, format: date-time}
        handle: {type: string, description: "Names the run, if its id is partly redacted."}
        state: {$ref: "#/components/schemas/RunState"}
        detail: {type: string, description: "Why it has that state."}
        state_call: {type: string, description: "The call that the state is about."}
        rollback: {$ref: "#/components/schemas/RunRollback"}
        launches: {type: array, items: {$ref: "#/components/schemas/RunLaunch"}, description: "The newest 100."}
        traces: {type: integer, description: "How many trace uploads the run has made. They are no steps."}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
    CaseFile:
      type: object
      required: [id, time, steps, calls, approvals, operations, policies]
      properties:
        id: {type: string}
        time: {type: string, format: date-time}
        handle: {type: string, description: "Names the run, if its id is partly redacted."}
        state: {$ref: "#/components/schemas/RunState"}
        detail: {type: string, description: "Why it has that state."}
        state_call: {type: string, description: "The call that the state is about."}
        rollback: {$ref: "#/components/schemas/RunRollback"}
        launches: {type: array, items: {$ref: "#/components/schemas/RunLaunch"}, description: "The newest 100."}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
        calls: {type: array, items: {$ref: "#/components/schemas/Call"}}
        approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        operations: {type: array, items: {$ref: "#/components/schemas/Operation"}}
        policies: {type: object, additionalProperties: {type: string}, description: "The text of each version of the policy."}
        missing: {type: array, items: {type: string}, description: "The reasons to think that more happened than it shows."}
    Operation:
      type: object
      required: [id, type, time, operator, command, reason]
      properties:
        id: {type: string}
        type: {const: operator}
        time: {type: string, format: date-time}
        operator: {type: string}
        command: {type: string}
        target: {type: string}
        reason: {type: string}
        resolves: {type: string, description: "The action that a resolution is about."}
        resolved_with: {$ref: "#/components/schemas/Redacted"}
        launched: {$ref: "#/components/schemas/Launched"}
        refused: {type: string, description: "Why it was not carried out."}
    Step:
      type: object
      required: [id, call_id, time, agent, user, model, upstream, tool, effect, method, path, decision, outcome,
        duplicates]
      properties:
        id: {type: string}
        call_id: {type: string}
        time: {type: string, format: date-time}
        agent: {type: string}
        user: {type: string}
        model: {type: string}
        upstream: {type: string}
        tool: {type: string}
        effect: {$ref: "#/components/schemas/Effect"}
        method: {type: string}
        path: {type: string}
        agent_reason: {type: string}
        decision: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
        duplicates: {type: integer}
        approval_id: {type: string}
        undo: {$ref: "#/components/schemas/UndoMark"}
        undo_call: {type: string, description: "The call that took its action back, or last tried to."}
        undone_by: {type: string, description: "The operator who took it back by hand."}
        query: {$ref: "#/components/schemas/Redacted"}
        args: {$ref: "#/components/schemas/Redacted"}
        status: {type: integer}
        result: {$ref: "#/components/schemas/Redacted"}
        whole: {type: boolean}
        recovered: {type: boolean}
        kind: {type: string, enum: [model, trace]}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        launch: {type: string}
        launch_number: {type: integer}
        replayed_in: {type: array, items: {type: integer}, description: "The numbers of the launches that got its kept answer."}
        live: {$ref: "#/components/schemas/LiveCall"}
    RunLaunch:
      type: object
      required: [number, id, agent, began, calls, replayed, sent]
      properties:
        number: {type: integer, description: "Counts the run's launches from 1."}
        id: {type: string}
        agent: {type: string}
        user: {type: string}
        began: {type: string, format: date-time}
        last_call: {type: string, format: date-time}
        program: {type: string}
        no_replay: {type: boolean}
        ended: {type: string, format: date-time}
        exit: {$ref: "#/components/schemas/Exit"}
        fenced_by: {type: integer, description: "The launch that took over before this one was known to have ended."}
        fenced_calls: {type: integer, description: "The calls that were refused because of that."}
        calls: {type: integer}
        replayed: {type: integer}
        sent: {type: integer}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        live: {type: array, items: {$ref: "#/components/schemas/LiveCall"}, description: "Where it went live."}
    LiveCall:
      type: object
      required: [call_id, upstream, tool, method, path, decision, position, why]
      properties:
        call_id: {type: string}
        upstream: {type: string}
        tool: {type: string}
        method: {type: string}
        path: {type: string}
        decision: {type: string}
        position: {type: integer, description: "Counts the launch's calls from 1."}
        why: {type: string}
        earlier_call: {type: string, description: "The call that the launch earlier_launch made at this place."}
        earlier_launch: {type: integer}
        differences:
          type: array
          items:
            type: object
            required: [field, earlier, now]
            properties:
              field: {type: string, description: "Such as args.memo."}
              earlier: {type: string, description: "Redacted JSON text, shortened if it is long, and empty if the call lacks the field. So is now."}
              now: {type: string}
        note: {type: string, description: "What the differences leave open, such as that a record was cut."}
    Spread:
      type: object
      required: [mean, stddev, median, p95, max]
      properties:
        mean: {type: number}
        stddev: {type: number}
        median: {type: number}
        p95: {type: number}
        max: {type: number}
    RunFigures:
      type: object
      required: [id, by, name, runs, steps, seconds, failed, unsettled, duplicates, input_tokens, output_tokens]
      properties:
        id: {type: string}
        by: {type: string, enum: [all, agent, model]}
        name: {type: string}
        runs: {type: integer}
        steps: {$ref: "#/components/schemas/Spread"}
        seconds: {$ref: "#/components/schemas/Spread"}
        failed: {type: number, description: "A share of the runs, as is unsettled."}
        unsettled: {type: number}
        input_tokens: {type: integer, description: "The sum over the runs, as is output_tokens. A model's row has only that model's."}
        output_tokens: {type: integer}
        duplicates: {type: integer}
    RollbackRequest:
      type: object
      properties:
        run: {type: string, description: "An id or a handle. Give this, or both agent and since."}
        agent: {type: string}
        since: {type: string, description: "A duration, or a time in RFC 3339."}
        now: {type: string, format: date-time, description: "The client's clock, by which a time in since is read. The default is the gateway's."}
        dry_run: {type: boolean}
        skip: {type: array, items: {type: string}, description: "The ids of steps to take for undone."}
        plan:
          type: string
          description: >-
            Binds the rollback to a dry run. It is the SHA-256, in hex, of the ids of that run's would_undo, undone,
            undo_unknown and not_reached lines, each followed by a line feed. If the writes differ once the scope is revoked, none is undone and the answer is 409.
        reason: {type: string}
    Progress:
      type: object
      required: [id, state, upstream, tool, method, path]
      properties:
        id: {type: string}
        state: {type: string, enum: [undone, would_undo, irreversible, undo_failed, undo_unknown, not_reached, unrecorded, cut_short, withdrawn, would_withdraw, cancelled, would_cancel]}
        upstream: {type: string}
        tool: {type: string}
        method: {type: string}
        path: {type: string}
        undo: {type: string}
        undo_call: {type: string}
        earlier: {type: boolean, description: "It had been undone before this rollback began."}
        summary: {type: string, description: "One redacted line with the payee, the amount and the first arguments."}
        detail: {type: string}
    RevokeRequest:
      type: object
      required: [kind]
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string, description: "A token's jti, UPSTREAM.TOOL for a tool, absent for all."}
        reason: {type: string}
    RestoreRequest:
      type: object
      required: [kind]
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        reason: {type: string}
        time: {type: string, format: date-time, description: "The time of the revocation, as listed. If the name has been revoked again since, the answer is 409."}
    Revocation:
      type: object
      required: [id, kind]
      properties:
        id: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string, description: "For a run whose id holds a secret, its handle."}
        operator: {type: string}
        reason: {type: string}
        time: {type: string, format: date-time}
        warning: {type: string, description: "Says that a revoked name has never called, or that the halt behind a restored one revoked something else too."}
    TokenRequest:
      type: object
      required: [agent]
      properties:
        agent: {type: string}
        user: {type: string}
        run: {type: string}
        scopes: {type: array, items: {type: string}}
        ttl: {type: string, description: "A duration. If absent, 24h, or the operator's limit if that is shorter."}
        reason: {type: string}
    Token:
      type: object
      required: [id, token, expires]
      properties:
        id: {type: string, description: "The jti, which revokes it."}
        token: {type: string}
        expires: {type: string, format: date-time}
    LaunchRequest:
      type: object
      required: [agent, run]
      properties:
        agent: {type: string}
        user: {type: string}
        run: {type: string}
        scopes: {type: array, items: {type: string}}
        no_replay: {type: boolean, description: "The token names no launch, so nothing is kept or replayed."}
        program: {type: string, description: "The name of the agent's program, for the record."}
        reason: {type: string}
    Launch:
      type: object
      required: [id, token, lease_key, url]
      properties:
        id: {type: string}
        token: {type: string, description: For the agent.}
        lease_key: {type: string, description: Renews and ends the launch. The agent must not get it.}
        url: {type: string, description: "Where the gateway listens for agents, as it has bound it. Empty if a Go program serves its handler."}
        ca: {type: string, description: "As the pem of /v1/ca. Absent unless the gateway is a forward proxy."}
    Renewal:
      type: object
      properties:
        started: {type: boolean, description: "The agent's command has started, so the launch fences the earlier ones now. Send it once."}
    LaunchState:
      type: object
      required: [id]
      properties:
        id: {type: string}
        warning: {type: string, description: Why the calls of a launch that has just started will be refused.}
    Launched:
      type: object
      required: [id, token_id, agent]
      properties:
        id: {type: string}
        no_replay: {type: boolean}
        token_id: {type: string}
        agent: {type: string}
        user: {type: string}
        program: {type: string}
        end: {$ref: "#/components/schemas/Exit"}
    Exit:
      type: object
      required: [status]
      properties:
        status: {type: integer, description: "As a shell shows it: 128 and the number of a signal, or 127 if the command could not start."}
        signal: {type: string, description: Such as SIGKILL.}
        error: {type: string, description: Why the command could not start.}
    Acceptance:
      type: object
      required: [id, accepted]
      properties:
        id: {type: string}
        accepted: {type: boolean, description: "False if there was no loss to accept."}
        found: {type: string, format: date-time, description: "When the accepted loss was found. Absent if only history was lost."}
        history: {type: boolean, description: "PostgreSQL had lost history."}
    Detachment:
      type: object
      required: [id, detached]
      properties:
        id: {type: string}
        detached: {type: boolean, description: "False if no database was in use."}
    Link:
      type: object
      required: [id, path, expires]
      properties:
        id: {type: string}
        path: {type: string, description: "It goes after the admin URL, and is a credential."}
        expires: {type: string, format: date-time}
    Definition:
      type: object
      required: [digest, since]
      properties:
        digest: {type: string}
        text: {type: string}
        since: {type: string, format: date-time}
    Pin:
      type: object
      required: [id, state, upstream, tool, pinned]
      properties:
        id: {type: string}
        state: {type: string, enum: [pinned, changed]}
        upstream: {type: string}
        tool: {type: string}
        pinned: {$ref: "#/components/schemas/Definition"}
        offered: {$ref: "#/components/schemas/Definition"}
    AcceptRequest:
      type: object
      required: [id, digest]
      properties:
        id: {type: string}
        digest: {type: string}
        reason: {type: string}
    Login:
      type: object
      required: [id, state]
      properties:
        id: {type: string}
        state: {type: string, enum: [none, active, ended, other_url]}
        issuer: {type: string}
        scopes: {type: array, items: {type: string}}
        operator: {type: string}
        since: {type: string, format: date-time}
        refreshes: {type: boolean}
    Logins:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Login"}}
    BeginLoginRequest:
      type: object
      required: [redirect_uri]
      properties:
        redirect_uri: {type: string}
        client_id: {type: string}
        client_secret: {type: string}
        scopes: {type: array, items: {type: string}}
        reason: {type: string}
    LoginAttempt:
      type: object
      required: [url, state, ticket]
      properties:
        url: {type: string}
        state: {type: string}
        ticket: {type: string}
    FinishLoginRequest:
      type: object
      required: [ticket, query]
      properties:
        ticket: {type: string}
        query: {type: string}
        reason: {type: string}
    LogoutRequest:
      type: object
      properties:
        reason: {type: string}
    Logout:
      type: object
      required: [id, revoked]
      properties:
        id: {type: string}
        revoked: {type: boolean}
    Policy:
      type: object
      required: [id, current, text]
      properties:
        id: {type: string}
        current: {type: boolean}
        text: {type: string}
    CA:
      type: object
      required: [id, pem]
      properties:
        id: {type: string}
        pem: {type: string, description: One certificate for each of the gateway's secrets.}
    Observation:
      type: object
      required: [id, upstream, tool, calls, would, rules]
      properties:
        id: {type: string}
        upstream: {type: string}
        tool: {type: string}
        calls: {type: integer}
        would: {type: object, additionalProperties: {type: integer}}
        rules: {type: object, additionalProperties: {type: integer}}
        example: {type: string}
        doubtful:
          type: object
          description: Calls that were stopped as retries but may have been meant, and the lines of config that settle them.
          required: [calls, example, send_repeats, stop_repeats]
          properties:
            calls: {type: integer}
            example: {type: string}
            send_repeats: {type: string}
            stop_repeats: {type: string}
    AuditReport:
      type: object
      required: [records, chains, sealed, unsigned, faults]
      properties:
        records: {type: integer}
        chains: {type: integer}
        sealed: {type: boolean}
        unsigned: {type: integer}
        since: {type: string, format: date-time, description: "Only in the report on an export of a period."}
        until: {type: string, format: date-time, description: "Only in the report on an export of a period."}
        faults: {type: array, items: {type: string}}
    PublicKey:
      type: object
      required: [id, current]
      properties:
        id: {type: string, description: "The key itself."}
        current: {type: boolean}
    Calls:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Call"}}
        next: {type: string}
        incomplete: {type: string, description: "Why calls may be missing, or outcomes out of date."}
    Approvals:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        next: {type: string}
    Runs:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Run"}}
        next: {type: string}
    Revocations:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Revocation"}}
        next: {type: string}
    Pins:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Pin"}}
        next: {type: string}
    PublicKeys:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/PublicKey"}}
        next: {type: string}
    Report:
      type: object
      required: [items, partial]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/RunFigures"}}
        partial: {type: boolean, description: "Set if only the newest calls were read."}
    Observations:
      type: object
      required: [items, partial]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Observation"}}
        partial: {type: boolean, description: "Set if only the newest calls were read."}
