package guess

import (
	"strings"
	"testing"
)

func TestInconclusive(t *testing.T) {
	trace := strings.Repeat("  File \"app.py\", line 1, in refund\n", 1000)
	for want, texts := range map[bool][]string{
		true: {
			// The Python SDK and FastMCP, with httpx, requests and asyncio
			"Error executing tool refund: ReadTimeout", "Error executing tool refund: ", "Error calling tool 'refund': ",
			"Error executing tool refund: The read operation timed out", "Upstream request timed out, please retry",
			"Tool 'refund' execution timed out after 30.0s", "httpx.ReadTimeout", "httpx.ReadError", "asyncio.TimeoutError",
			"Error calling tool 'refund': Server disconnected without sending a response.",
			"peer closed connection without sending complete message body (incomplete chunked read)",
			"HTTPSConnectionPool(host='pay.example', port=443): Read timed out. (read timeout=5)",
			"('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))",
			"('Connection broken: IncompleteRead(0 bytes read)', IncompleteRead(0 bytes read))", "[Errno 104] Connection reset by peer",
			"[Errno 32] Broken pipe", "Connection error.", "Server error '504 Gateway Timeout' for url 'https://pay.example'",
			"Output validation error: outputSchema defined but no structured output returned", "Unexpected return type from tool: int",
			"Error executing tool refund: 1 validation error for refundOutput\nresult\n  Input should be a valid string",
			trace + "TimeoutError", "ReadTimeout: no answer\n" + trace,
			// The TypeScript SDK and Node
			"MCP error -32602: Invalid tools/call result: text", "MCP error -32602: Invalid task creation result: task",
			"MCP error -32602: Output validation error: Invalid structured content for tool refund: id", "MCP error -32001: Request timed out",
			"MCP error -32000: Connection closed", "fetch failed", "terminated", "socket hang up", "read ECONNRESET", "connect ETIMEDOUT 192.0.2.1:443",
			"The operation was aborted due to timeout", "This operation was aborted", "timeout of 5000ms exceeded", "Headers Timeout Error",
			"Request failed with status code 504", "Network Error",
			// The Go SDK and Go
			`Post "https://pay.example": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`,
			`Post "https://pay.example": EOF`, "unexpected EOF", "read tcp 192.0.2.2:1->192.0.2.1:443: i/o timeout",
			"http2: client connection lost", "rpc error: code = DeadlineExceeded desc = late",
			`validating tool output: validating root: required: missing properties: ["id"]`, "marshaling output: json: unsupported value: NaN",
			// APIs
			"timeout", "Time-out", `{"ok":false,"error":"timeout"}`, `{"ok":false,"error":"request_timeout"}`, `{"code":"TIMEOUT"}`,
			`{"error":"no answer\nTimeout"}`, "Unexpected timeout", "Invalid params: the bank timed out",
			"Error executing tool set_timeout: timeout", "the timeout argument was 5, and the bank gave a timeout",
			"Timeout: cannot confirm the payment", "Timeout: expected a reply within 5s", "Request timeout. Should be checked by hand",
			"status unknown: timeout", "Timeout, too many tries", `{"type":"https://pay.example/errors/timeout"}`, `{"code":"UpstreamTimeout"}`,
			"HTTP Error 502", "API error: 504", "the bank returned 504", "The bank did not respond within 30s", "No response from the bank",
			// An exception with no text, and an answer that was empty or cut off
			"[text]", "Error: ", "Failed to create the refund: ", "Expecting value: line 1 column 1 (char 0)", "Unexpected end of JSON input",
			// Other languages, proxies and databases
			"A task was canceled.", "The response ended prematurely.", "execution expired", "EOFError: end of file reached",
			"pay.example:443 failed to respond", "unexpected end of stream on https://pay.example", "curl: (52) Empty reply from server",
			"error sending request for url (https://pay.example)", "upstream connect error or disconnect/reset before headers",
			"net::ERR_CONNECTION_RESET", "net::ERR_EMPTY_RESPONSE", "EOF occurred in violation of protocol", "transport is closing",
			"stream terminated by RST_STREAM", "MySQL server has gone away", "The connection to the server was lost",
		},
		false: {
			"", "card declined", "Error executing tool refund: no such order", "Error calling tool 'refund'", "no connection named main",
			"Error executing tool set_timeout: no such device", "employee was terminated in May", "syntax error: unexpected EOF in the query",
			"Input validation error: 'timeout' is a required property", "Input validation error: 'it timed out' is too long",
			"Error executing tool refund: 1 validation error for refundArguments\ntimeout\n  Input should be a valid integer",
			"1 validation error for call[refund]\nnote\n  String too long [input_value='connection reset']",
			`MCP error -32602: Input validation error: Invalid arguments for tool refund: Expected number at timeout`,
			`validating "arguments": validating root: validating /properties/timeout: type: x has type "string"`,
			"timeout must be positive", "Invalid timeout: -1", "invalid value for 'timeout'", "Missing required argument: timeout",
			"refund() got an unexpected keyword argument 'timeout'", "`timeout` is required", "timeout: expected a number", "timeout_ms out of range",
			"readTimeout must be at least 1", "read timeout must be at least 1", "timeout of 900 exceeds the maximum", "Validation failed: timeout",
			`[{"code": "invalid_type", "path": [\n "timeout"\n ]}]`, `{"errors":[{"field":"timeout","code":"invalid"}]}`,
			`{"detail":[{"loc":["body","note"],"input":"it timed out"}]}`, `{"ok":false,"error":"no_funds","timeout":30}`,
			`{"ok":false,"error":"invalid_timeout"}`, `Variable \"$timeout\" got invalid value`, `{"timeout":["This field is required."]}`,
			"connect ECONNREFUSED 192.0.2.1:443", "ConnectionError: [Errno 111] Connection refused", "Session timeout; sign in again",
			"Your session has timed out. Please log in again.", `{"error":"no_funds","timed_out":false}`, `{"exitCode":1,"timedOut": false}`,
			`{"error":"no_funds","timeout":false}`, "Invalid response_format: xml", "invalid result_id", "unknown timeout unit", "timeout cannot be negative",
			`{"errors":[{"source":{"pointer":"/data/timeout"}}]}`, "Branch fix/login-timeout not found", "No such file or directory: 'src/timeout.go'",
			"A pull request already exists for ann:fix-timeout.", "unknown area code 504", "Error: 504.20 is more than the balance", "Missing fields:",
		},
	} {
		for _, text := range texts {
			if Inconclusive(text) != want {
				t.Errorf("Inconclusive(%.120q) is %t", text, !want)
			}
		}
	}
}
