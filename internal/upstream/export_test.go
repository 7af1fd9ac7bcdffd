package upstream

// SetPoolEnabled decides whether the endpoints made from now on have a pool.
func SetPoolEnabled(enabled bool) { poolEnabled = enabled }
