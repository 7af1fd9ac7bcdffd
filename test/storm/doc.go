// Package storm is a randomized fault test. It runs three real gateways on one Redis
// deployment, with or without PostgreSQL, and injects a seeded schedule of faults while agents retry their writes. Every
// call, effect and fault is saved to a file, the history, and the guarantees are then checked
// against that file alone.
//
// `go test` runs a short storm and `make soak` a long one. The seed fixes the faults, their
// order and what each agent tries to do. It cannot fix how the processes interleave, so a
// storm that fails keeps its history, beside the gateways' logs.
package storm
