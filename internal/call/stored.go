package call

// StoredCaller is a caller as it is kept with a call that the gateway sends later. It holds no credential.
type StoredCaller struct {
	Issuer    string   `json:"issuer,omitempty"`
	Agent     string   `json:"agent"`
	User      string   `json:"user,omitempty"`
	Run       string   `json:"run,omitempty"`
	TokenID   string   `json:"token_id,omitempty"`
	Scopes    []string `json:"scopes,omitempty"`
	Chain     []string `json:"chain,omitempty"`
	Claims    []byte   `json:"claims,omitempty"`
	Anonymous bool     `json:"anonymous,omitzero"`
	// APIKey is a keyed digest of the caller's API key, if it used one.
	APIKey string `json:"api_key,omitempty"`
}
