package protocol

import "testing"

func TestIDsAreComparedExactly(t *testing.T) {
	// The ids on one line are equal, and differ from those on every other line.
	ids := [][]string{
		{`1`, `1.0`, `10e-1`}, {`"1"`, `"\u0031"`}, {`-1`}, {`1.5`}, {`"3/2"`}, {`null`}, {`"null"`}, {`""`}, {``},
		{`9007199254740992`}, {`9007199254740993`, `9007199254740993.0`}, {`0.1`}, {`0.10000000000000000001`},
		{`18446744073709551616`}, {`18446744073709551617`}, {`1e999999999`}, {`2e999999999`}, {`"\ud800"`}, {`"\ud801"`}, {`"\ufffd"`},
	}
	for i, same := range ids {
		for j, others := range ids {
			for _, other := range others {
				if got := Success([]byte(other), []byte("{}")).Answers([]byte(same[0])); got != (i == j) {
					t.Errorf("the response to %s answers %s: %t", other, same[0], got)
				}
			}
		}
	}
}
