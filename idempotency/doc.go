// Package idempotency decides which calls are one action, and moves each action
// through its states so that it reaches its tool at most once.
//
//	           claim             the tool answers
//	(nothing) ───────▶ pending ────────────────────▶ done, failed
//	    ▲               │  ▲ │                           ▲
//	    └── not_run ────┘  │ │ no answer, or the         │ an operator, or
//	                resend │ ▼ sender's lease ends       │ a late answer
//	                     unknown ────────────────────────┘
//
// An action is one record in the store, and every transition is one
// compare-and-swap of that record.
//
// The package serves package gateway, which is the supported way to use it.
package idempotency
