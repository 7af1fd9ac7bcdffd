//go:build race

package rig

func init() { racing = true }
