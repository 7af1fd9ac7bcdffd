package httpio

import "net/http"

// statusClientClosed is what nginx and Google's APIs answer for a request that was cut short.
const statusClientClosed = 499

// MayReportFailure reports whether a 4xx status is one under which servers also report that their own
// work failed, so that only the body says whether they acted. Any other, such as 401, 404, 408 or
// 429, has a meaning of its own that rules that out.
func MayReportFailure(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusPaymentRequired, http.StatusConflict, http.StatusUnprocessableEntity, http.StatusFailedDependency, statusClientClosed:
		return true
	default:
		return false
	}
}
