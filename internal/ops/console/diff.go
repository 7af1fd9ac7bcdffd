package console

import "slices"

// maxCompared limits the work of a diff, which is the number of differing lines in one text times
// that in the other. Above it, all the old lines are shown as removed and all the new ones as added.
const maxCompared = 1 << 20

// change is one line of a difference.
type change struct {
	// Kind is "removed", "added" or empty.
	Kind, Text string
}

// diff returns the lines of both texts, each marked as removed, added or unchanged. The unchanged
// ones are their longest common subsequence.
func diff(before, after []string) []change {
	var head, tail []change
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		head, before, after = append(head, change{Text: before[0]}), before[1:], after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		tail, before, after = append(tail, change{Text: after[len(after)-1]}), before[:len(before)-1], after[:len(after)-1]
	}
	slices.Reverse(tail)

	i, j := 0, 0
	if len(before)*len(after) <= maxCompared {
		for common := commonLengths(before, after); i < len(before) && j < len(after); {
			switch {
			case before[i] == after[j]:
				head, i, j = append(head, change{Text: before[i]}), i+1, j+1
			case common[i+1][j] >= common[i][j+1]:
				head, i = append(head, change{"removed", before[i]}), i+1
			default:
				head, j = append(head, change{"added", after[j]}), j+1
			}
		}
	}
	for _, line := range before[i:] {
		head = append(head, change{"removed", line})
	}
	for _, line := range after[j:] {
		head = append(head, change{"added", line})
	}
	return append(head, tail...)
}

// commonLengths gives, at [i][j], how many lines a[i:] and b[j:] have in common.
func commonLengths(a, b []string) [][]int32 {
	common := make([][]int32, len(a)+1)
	for i := len(a); i >= 0; i-- {
		common[i] = make([]int32, len(b)+1)
		for j := len(b) - 1; j >= 0 && i < len(a); j-- {
			if a[i] == b[j] {
				common[i][j] = common[i+1][j+1] + 1
			} else {
				common[i][j] = max(common[i+1][j], common[i][j+1])
			}
		}
	}
	return common
}
