// Package idempotency makes sure that a write reaches its tool at most once, however often an
// agent sends it.
//
// A call is one request from an agent. An action is the thing that the agent wants done, such as
// one refund: a first call and all its retries belong to the same action. A repeat is an equal
// call that is meant to do the thing again, and so is a new action. docs/duplicates.md has the
// rules that tell a retry from a repeat.
//
// # One write
//
// An action is one record in the store. The pipeline takes a write through it like this:
//
//  1. [Actions.Begin] works out the record's key and its aliases from the call (aliases.go), and tries
//     to create the record in the state pending (take.go). The call that succeeds gets a [Claim], which is
//     the right to send the action. The record holds the call's intent, that is, who is about to
//     send what, so that the audit log can tell of the call even if the gateway dies.
//  2. Any other call finds that record instead (search.go). It waits if the action is still
//     running (wait.go), gets the stored answer if it has ended, and is refused if nobody knows
//     whether it ran (answer.go).
//  3. The claim's holder calls [Claim.Confirm] before each attempt, which gives it a deadline for
//     sending (claim.go).
//  4. [Claim.Finish] replaces the pending record with the result, in the same batch as the call's
//     audit record (finish.go). If the store is down, it keeps trying in the background.
//  5. The result is remembered for the action's window, by default 10 minutes or 24 hours. Then
//     the record expires, and an equal call is a new action.
//
// # The states of an action
//
//	                     ┌───────────┐   final refusal
//	               claim │           │ ─────────────────▶ failed
//	(no record) ───────▶ │  pending  │   success
//	                     │           │ ─────────────────▶ done
//	   ┌──────────────── └───────────┘                     ▲
//	   │ not sent,        ▲   │     ▲                      │
//	   │ or refused       │   │     │ resend               │
//	   │   ┌──────────────┘   │     │                      │
//	   │   │ retry   no clear │     │                      │
//	   ▼   │           answer ▼     │         resolved     │
//	  not_run ◀────────────── unknown ─────────────────────┘
//	              resolved
//
// That picture has the usual transitions. This table has all of them:
//
//	from           to         when
//	no record      pending    Begin claims a new action.
//	pending        done       The tool answered with a success.
//	pending        failed     The call has an idempotency key, and the tool refused it for good.
//	pending        not_run    Nothing was sent, or the tool refused it in any other way. Also when
//	                          its gateway died while the claim was a reservation, or lacked an alias.
//	pending        unknown    No answer came that shows whether it ran, or its gateway died, or it
//	                          was a resend that did not succeed.
//	pending        no record  Another action had one of its aliases, so the call was a retry.
//	pending        pending    The tool has accepted it as a task. It then ends as the task does, in
//	                          done, not_run or unknown (accepted.go).
//	pending        queued     It did not run, and a delivery is to send it (queued.go). This takes the
//	                          place of not_run for as long as that delivery lasts.
//	queued         pending    Its delivery claims it.
//	queued         no record  Its delivery was cancelled, refused or too late.
//	not_run        pending    A retry claims it again.
//	unknown        pending    A retry resends it, because the tool is idempotent or is given a key.
//	unknown        done       Resolve, called for an operator, for verify or for a late answer.
//	unknown        not_run    The same. It is pending while it gives back what it holds (free.go).
//	unknown        any end    Its gateway was only paused, and now stores the result after all.
//	not_run        done       The same, after someone had wrongly resolved it as not run.
//	no record      done or    The store lost the claim, as Redis can in a failover, and Finish
//	               unknown    stores the result anyway.
//	done           done       Resolve gives a result to an action that has none.
//	done           pending    A new action takes over the key: the call is a repeat, or a later
//	                          write has overwritten the old action or taken it back (marks.go).
//	done           no record  The action was undone, and Forget was called.
//	done, failed,  no record  Its window has ended.
//	not_run
//	unknown        no record  It stops blocking equal calls, and moves to a key of its own where
//	                          it stays listed (search.moveToOwnKey). Those that nobody needs to
//	                          resolve also expire (records.put).
//
// A result that no retry would look for is not stored, and the record is deleted instead. That is
// so for most actions that end in not_run (ending.worthKeeping).
//
// Every transition is one compare-and-swap of the record. So two gateways cannot both claim an
// action, and a gateway that was paused cannot overwrite a newer decision. A gateway counts as
// dead when its lease has run out (lease.go).
//
// The package serves package gateway, which is the supported way to use it.
package idempotency
