package boundary

import "testing"

func TestOf(t *testing.T) {
	for contentType, want := range map[string]string{
		"multipart/form-data; boundary=b":                             "b",
		"Multipart/Mixed;Boundary=----=_Part_0_1.2":                   "----=_Part_0_1.2",
		`multipart/related; type=application/json; boundary="a; b=c"`: "a; b=c",
		"multipart/form-data; boundary=a; boundary=b":                 "",
		"multipart/form-data":                                         "",
		"text/plain; boundary=b":                                      "",
	} {
		if got := Of(contentType); got != want {
			t.Errorf("%s: got %q, want %q", contentType, got, want)
		}
	}
}
