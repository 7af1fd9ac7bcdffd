// Package resume lets an agent that is started again go on from where it stopped.
//
// A launch is one life of an agent's process within a run. The store numbers the launches of each
// caller and run in the order in which it first sees them. Only the newest may make calls, and the
// earlier ones are fenced (launches.go).
//
// Each call whose answer is kept has an [Entry], and the entries of calls with equal content form an
// index in the order in which the calls began. A later launch takes the first entry of that index which
// it has not been given yet, by one compare-and-swap that marks it as seen (find.go). That is how the nth
// call gets the nth answer, on any gateway and with parallel calls. A live call only adds an entry, so
// its answer can be stored in the batch of its audit record, where it never conflicts (keep.go). A gateway
// reads a launch's entries ahead, and so rarely needs that index (ahead.go).
//
// A write gets its entry before it is sent, in a commit that then reads whether its launch is fenced. A
// new launch fences first, and reads entries afterwards. So either the write is not sent, or the new
// launch knows of it. The writes that a launch has not asked for again make it wait (guard.go).
//
// Nothing expires while a run is active. A job deletes the records once the run has been quiet for
// runs.keep, and leaves a marker that refuses further launches (expire.go).
//
// With an [Archive], each answer moves there within seconds, and a stub takes its place in the store (mover.go).
// Entries stay. A replay fetches a moved answer before it takes the position, and fails if it cannot (archive.go).
//
// The package knows no protocol and no config. The pipeline names each call's content, and says how
// an action stands.
package resume
