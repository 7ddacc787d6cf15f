package report

// GatewayRoute is one way through a gateway.
type GatewayRoute struct {
	Gateway  string `json:"gateway"`
	Listener string `json:"listener"`
	Host     string `json:"host,omitempty"`
	// URL is one that explain can be asked about.
	URL string `json:"url,omitempty"`
	// Rule is the object that has the route. Both are empty for a host without routes.
	Rule string `json:"rule,omitempty"`
	Route
	// Endpoints counts, for each of Targets, those that get traffic.
	Endpoints []int `json:"endpoints"`
}
