package config

import "time"

// policyKeys names, for error messages, what a policy file must have.
const policyKeys = "the key rules"

// policyFile is a file that is listed under the key policies.
type policyFile struct {
	Rules list[fileRule] `yaml:"rules" required:"a policy file holds a list of rules" doc:"Rules that judge every call."`
}

type fileRule struct {
	Name    field[string] `yaml:"name" required:"the audit log names the rule that decided" doc:"The rule's name in the audit log."`
	When    field[string] `yaml:"when" required:"give a CEL condition" doc:"The CEL condition under which the rule applies."`
	Then    field[Then]   `yaml:"then" required:"say deny, require_approval or halt" enum:"deny,require_approval,halt" doc:"What to do: deny the call, require_approval, or halt, which also revokes its run or else its agent."`
	Stage   field[string] `yaml:"stage" default:"call" enum:"call,result" doc:"Whether the rule judges the call or the tool's answer."`
	Message field[string] `yaml:"message" doc:"The message that the agent gets when the rule applies."`
	Send    field[bool]   `yaml:"send" default:"false" doc:"With require_approval, makes the gateway send a call as soon as it is approved, even if its agent is gone."`
	fileApprovers
}

type fileLimit struct {
	Per    list[Per]            `yaml:"per" required:"say agent, user, run or all" enum:"agent,user,run,all" doc:"Whose calls are counted together. With a list, each combination has its own count."`
	Window field[time.Duration] `yaml:"window" required:"give a time such as 24h" min:"10ms" max:"366d" doc:"The time over which calls are counted."`
	Max    field[float64]       `yaml:"max" required:"give the most that calls may cost" doc:"The most that the calls may cost within any window."`
	Cost   field[string]        `yaml:"cost" doc:"A CEL expression that gives the cost of one call; 1 when absent."`
}

type fileLoop struct {
	Repeats field[int]           `yaml:"repeats" default:"10" min:"0" max:"1000000" doc:"How many times a tool may refuse the same write before the gateway stops sending it; 0 turns this off."`
	Window  field[time.Duration] `yaml:"window" default:"5m" min:"1ms" max:"1d" doc:"The time over which refusals are counted."`
}

type fileConcurrency struct {
	Max   field[int] `yaml:"max" required:"give the most calls that may be open at once" min:"1" max:"1000000" doc:"The most calls that one gateway has open at the upstream."`
	Queue field[int] `yaml:"queue" default:"100" min:"0" max:"1000000" doc:"How many more calls may wait for a place, each for as long as hold."`
}

type fileSchema struct {
	Args   field[body] `yaml:"args" doc:"A JSON Schema for the arguments, or the path of a JSON file that holds one."`
	Result field[body] `yaml:"result" doc:"A JSON Schema for a successful answer, or the path of a JSON file that holds one."`
}
