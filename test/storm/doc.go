// Package storm puts three real gateways through a seeded schedule of faults while
// agents retry their writes, saves all that was seen as a history, and checks the
// guarantees against that history.
//
// `go test` runs a short storm and `make soak` a long one. A seed fixes the faults,
// their order and what each agent intends. It cannot fix how processes interleave, so
// the history of a storm that fails is kept, beside the gateways' logs.
package storm
