// Package delivery keeps calls that the gateway sends for their agents: writes whose tool was away, and calls
// that were approved after their agent had gone. It decides when each is tried. A [Courier] does the trying.
//
// # At most once
//
// A delivery is one record, and each change of its state is one compare-and-swap (delivery.go). A try first claims
// the delivery's action, then moves the record to Sending, and only then sends. Cancelling and expiry need the
// record as it was before that, so only one of the three can win. If a gateway dies while the record is Sending, the
// action says what happened, and the delivery is queued again only if the action is.
//
// Ending takes two steps. The record first gets its last state. It is then closed: its action is freed, the next
// delivery of its run may go, and its event is queued. Any gateway closes what another has left open (end.go).
//
// # When a delivery is tried
//
// An upstream's deliveries are listed in a few indexes, its lanes, by when they are due. One gateway at a time works
// through them, with one worker until the upstream has answered and with a few after that (line.go). Only the first
// delivery of a run is in a lane, and the others wait outside until the one before them is closed (order.go). So the
// work that is done while a tool is away does not depend on how many deliveries wait for it.
package delivery
