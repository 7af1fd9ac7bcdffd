package recovery

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
)

// ErrPlanChanged means that a rollback would undo other writes than its operator was shown.
var ErrPlanChanged = errors.New("nothing was undone, because the writes to undo are not those that the dry run showed")

// PlanOf returns a digest of the writes that a dry run has found to be undone, or to have an undo. It stays
// the same while a rollback works through them, so one that was cut short can go on under the same plan.
func PlanOf(dryRun []Progress) string {
	digest := sha256.New()
	for _, step := range dryRun {
		if slices.Contains([]UndoState{WouldUndo, Undone, UndoUnknown, NotReached}, step.State) {
			digest.Write([]byte(step.ID + "\n"))
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// checkPlan returns ErrPlanChanged if the rollback names a plan, and the steps, oldest first, have another.
func (rs *Runs) checkPlan(ctx context.Context, r Rollback, steps []*step) error {
	if r.Plan == "" {
		return nil
	}
	var dryRun []Progress
	for steps := range slices.Chunk(steps, pageSize) {
		page, err := bringUpToDate(ctx, rs, steps)
		if err != nil {
			return err
		}
		for _, step := range page {
			progress, err := rs.takeBack(ctx, Rollback{DryRun: true}, step, false)
			if err != nil {
				return err
			}
			dryRun = append(dryRun, Progress{ID: progress.ID, State: progress.State})
		}
	}
	slices.Reverse(dryRun)
	if PlanOf(dryRun) != r.Plan {
		return ErrPlanChanged
	}
	return nil
}
