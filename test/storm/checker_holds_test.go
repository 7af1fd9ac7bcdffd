package storm

// addNeeds notes the holds of an action. One that ran must keep them. One that is listed as unknown
// and did not run may keep them too, or its gateway may have given them back just before it died.
func (c *checker) addNeeds(s *actionHistory) {
	if len(s.calls) == 0 {
		return
	}
	least := min(len(s.effects), 1)
	most := least
	if s.listed != "" {
		most = 1
	}
	for _, h := range s.calls[0].Needs {
		c.owed[h] = bounds{c.owed[h].least + least, c.owed[h].most + most}
		c.holds++
	}
}

// checkHolds checks that limits are charged, and approvals are used, once for each action that
// ran. Only an action that ran or is unknown may still have its lock.
func (c *checker) checkHolds() {
	for h, owed := range c.owed {
		switch taken, read := c.taken[h]; {
		case !read:
			c.report(leftHeld, "nobody has looked at the %s of %s", h.Kind, h.Of)
		case taken > owed.most:
			c.report(leftHeld, "the %s of %s is taken %d times, for %d actions", h.Kind, h.Of, taken, owed.most)
		case taken < owed.least && h.Kind != lock:
			c.report(unpaid, "the %s of %s is taken %d times, for %d actions", h.Kind, h.Of, taken, owed.least)
		}
	}
}
