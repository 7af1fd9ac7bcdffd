//go:build race

package rig

func init() { buildFlags = []string{"-race"} }
