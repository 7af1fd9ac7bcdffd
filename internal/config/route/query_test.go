package route

import "testing"

func TestWithoutFieldsDropsEverySpelling(t *testing.T) {
	const fixed = "project_id=staging&flag"
	for query, want := range map[string]string{
		"a=1&project_id=prod&b=2":   "a=1&b=2",
		"project_id":                "",
		"PROJECT_ID=prod&flag=no":   "",
		"%70roject%5Fid=prod":       "",
		"a=1;project_id=prod":       "a=1",
		"project_id[]=prod":         "",
		"project_id%5Bx%5D=prod":    "",
		"[project_id]=prod":         "",
		"project[id=prod":           "",
		"project.id=a&project+id=b": "",
		"projectId=prod":            "",
		"+project_id=prod":          "",
		"project_id%00%zz=prod":     "",
		"project=a&project_ids=b":   "project=a&project_ids=b",
		"x=%zz;y&&=&q=project_id":   "x=%zz;y&&=&q=project_id",
	} {
		if got := WithoutFields(query, fixed); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}
