// Package pipeline takes a call through the gateway's steps: it authorizes the call, makes sure
// that its action is sent at most once, sends it, and records what happened. The order of the
// steps is the guarantee, so it is written out in Do and carryOut and cannot be configured.
//
// The pipeline knows no protocol. An adapter turns a request into a call.Call, and supplies a
// Target that can read and send it.
//
// Each step returns a value that the next one needs:
//
//   - An admission is the policy's decision that the call may go ahead. It never changes.
//     The call's access holds the latest one, and gets a new one after every wait.
//   - The holds are what the call has taken and must give back: its claim on the action,
//     its lock, its charges against limits, its slot at the upstream and its approval.
//   - The attempts are what was sent, and what all the answers together prove.
//   - The recorder makes the call's audit record, without secrets.
//
// A side call is one that the gateway makes itself: to read a watched object, to verify an
// unknown action, or to undo an action. It skips authorization and joins at carryOut.
package pipeline
