package guess

import (
	"slices"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
)

func takesBack(later *call.Call, earlier Done) bool {
	return slices.ContainsFunc(Marks(later), func(m Mark) bool { return slices.Contains(earlier.Topics(), m.Topic) && earlier.TakenBackBy(m) })
}

func TestTakenBack(t *testing.T) {
	for _, row := range []struct {
		earlier, result string
		by, notBy       []string
	}{{
		earlier: `POST /issues/1/labels {"labels": [7]}`, result: `[{"id": 3}, {"id": 7}]`,
		by:    []string{"DELETE /issues/1/labels/7", "DELETE /issues/1/labels", "DELETE /issues/1", "DELETE /issues/1?force=true", "POST /issues/1/labels/7/remove"},
		notBy: []string{"DELETE /issues/1/labels/3", "DELETE /issues/2/labels/7", "DELETE /issues/7", "DELETE /issues/1/labels?id=3", "PUT /issues/1/labels/7"},
	}, {
		earlier: `POST /user/repos {"name": "site"}`, result: `{"id": 3, "owner": {"id": 9}}`,
		by:    []string{"DELETE /repos/kim/site", "DELETE /repos/acme-labs/site", "DELETE /repos/3"},
		notBy: []string{"DELETE /repos/kim/blog", "DELETE /repos/9", "DELETE /repos/kim/site/labels/3", "DELETE /teams/site"},
	}, {
		earlier: `POST /repos/kim/site/issues/1/comments {"body": "hi"}`, result: `{"id": 5, "issue_id": 8}`,
		by:    []string{"DELETE /repos/kim/site/issues/comments/5", "DELETE /comments/5"},
		notBy: []string{"DELETE /repos/kim/site/issues/comments/1", "DELETE /comments/8", "DELETE /repos/kim/blog/issues/comments/5"},
	}, {
		earlier: `POST /repos/kim/site/branches {"new_branch_name": "fix/typo"}`,
		by:      []string{"DELETE /repos/kim/site/branches/fix/typo", "DELETE /repos/kim/site/branches/fix%2Ftypo"},
		notBy:   []string{"DELETE /repos/kim/site/branches/fix"},
	}, {
		earlier: `POST /issues/1/reactions {"content": "heart"}`,
		by:      []string{`DELETE /issues/1/reactions {"content": "heart"}`},
		notBy:   []string{`DELETE /issues/1/reactions {"content": "eyes"}`, `DELETE /issues/2/reactions {"content": "heart"}`},
	}, {
		earlier: `POST /teams/1/members {"user_id": 7}`, result: `{"id": 30}`,
		by: []string{"DELETE /teams/1/members/7", "DELETE /members/30"},
	}, {
		earlier: `POST /orders/17/refunds {"order_id": 17, "amount": 40, "currency": "usd"}`, result: `{"data": {"id": "re_1"}}`,
		by: []string{"DELETE /refunds/re_1", "DELETE /orders/17/refunds/re_1", "POST /refunds/re_1/cancel", "DELETE /orders/17/refunds?id=re_1"},
		notBy: []string{
			"DELETE /orders/17/refunds/40", "DELETE /orders/17/refunds/17", "DELETE /refunds/17", "DELETE /refunds/usd", "DELETE /refunds/re_2",
			"DELETE /orders/17/notes/re_1", "DELETE /orders/17/refunds?id=re_2", "DELETE /orders/18/refunds/re_1", "POST /orders/17/refunds/cancel",
		},
	}, {
		earlier: `create_refund {"order_id": "o1", "amount": 40}`, result: `{"content": [{"type": "text", "text": "Refunded 40 as re_1."}]}`,
		by:    []string{`delete_refund {"id": "re_1"}`, `cancel_refund {"order_id": "o1", "refund_id": "re_1", "reason": "wrong"}`},
		notBy: []string{`delete_refund {"order_id": "o1", "id": "re_2"}`, `delete_refund {"order_id": "o1"}`, `delete_refund {"id": 40}`, `delete_note {"id": "re_1"}`},
	}, {
		earlier: `create_note {"name": "todo", "text": "milk"}`, result: `{"content": [{"type": "text", "text": "{\"id\": 4}"}]}`,
		by:    []string{`delete_note {"name": "todo"}`, `remove_notes {"ids": [3, 4]}`, `noteDelete {"noteId": 4, "mode": "hard"}`},
		notBy: []string{`delete_note {"name": "plans"}`, `delete_note {"name": "todo", "id": 5}`, `delete_task {"name": "todo"}`, `create_note {"name": "todo"}`, "delete_note {}"},
	}, {
		earlier: `delete_note {"name": "todo"}`, result: `{"id": "job_1"}`,
		by:    []string{`create_note {"name": "todo", "text": "milk", "folder_id": 2}`},
		notBy: []string{`create_note {"name": "plans", "text": "todo"}`},
	}, {
		earlier: `create_entities {"entities": [{"name": "Kim", "entityType": "person"}]}`,
		by:      []string{`delete_entities {"entityNames": ["Lee", "Kim"]}`},
		notBy:   []string{`delete_entities {"entityNames": ["Lee"]}`},
	}, {
		earlier: `create_relations {"relations": [{"from": "a", "to": "b", "relationType": "knows"}]}`,
		by:      []string{`delete_relations {"relations": [{"from": "a", "to": "b", "relationType": "knows"}]}`},
		notBy:   []string{`delete_relations {"relations": [{"from": "a", "to": "c", "relationType": "knows"}]}`},
	}, {
		earlier: `add_item {"list": "shop", "sku": "a", "count": 3}`,
		by:      []string{`remove_item {"list": "shop", "sku": "a"}`},
		notBy:   []string{`remove_item {"list": "shop", "sku": "a", "count": 1}`, `remove_item {"list": "shop", "product": "b"}`},
	}, {
		earlier: `start ["worker"]`, by: []string{`stop ["worker"]`}, notBy: []string{`stop ["web"]`, `pause ["worker"]`},
	}, {
		earlier: "start_recording {}", by: []string{"stop_recording {}"}, notBy: []string{"stop_playback {}"},
	}, {
		earlier: "POST /jobs/7/start", by: []string{"POST /jobs/7/stop"}, notBy: []string{"POST /jobs/8/stop"},
	}, {
		earlier: `POST /statuses/4f2a {"context": "ci", "state": "pending"}`,
		by:      []string{`POST /statuses/4f2a {"state": "failure", "context": "ci"}`},
		notBy: []string{
			`POST /statuses/4f2a {"context": "ci", "state": "pending"}`, `POST /statuses/4f2a {"context": "lint", "state": "failure"}`,
			`POST /statuses/9b1c {"context": "ci", "state": "failure"}`,
		},
	}, {
		earlier: "POST /carts/9/checkout {}", notBy: []string{"DELETE /carts/9"},
	}, {
		earlier: `POST /api/note {"text": "a"}`, by: []string{"DELETE /api/note"},
		notBy: []string{"DELETE /api/note?ts=17", "DELETE /api/note?dry_run=true", `DELETE /api/note {"ids": []}`},
	}, {
		earlier: `POST /containers/create?name=postgres`, by: []string{"DELETE /containers/postgres?force=1"},
	}, {
		earlier: `POST /namespaces/dev/secrets {"metadata": {"name": "db-keys"}}`, by: []string{`DELETE /namespaces/dev/secrets/db-keys {"kind": "DeleteOptions"}`},
	}, {
		earlier: `POST /repos/acme-labs/site/git/refs {"ref": "refs/heads/fix"}`,
		by:      []string{"DELETE /repos/acme-labs/site/git/refs/heads/fix", "DELETE /repos/acme-labs/site"},
	}, {
		earlier: `POST /issues {"title": "a"}`, result: `{"id": 5}`, by: []string{"DELETE /issues/5"}, notBy: []string{"DELETE /issues/comments/5"},
	}, {
		earlier: `POST /orders {"customer": {"id": 7}, "items": [{"id": 4}]}`, notBy: []string{"DELETE /orders/7", `cancel_order {"order_id": 4}`},
	}, {
		earlier: `add_to_cart {"cart_id": "c1", "sku": "a"}`,
		by:      []string{`remove_from_cart {"cart_id": "c1", "sku": "a"}`}, notBy: []string{`remove_from_cart {"cart_id": "c1", "item": "b"}`},
	}, {
		earlier: `add_comment {"key": "T-8"}`, notBy: []string{`delete_comment {"key": "T-8", "cid": "c99"}`},
	}, {
		earlier: `add_comment {"issue_number": 7}`, notBy: []string{`delete_comment {"comment_id": 7}`},
	}, {
		earlier: `notify {"user_id": 1, "status": "late"}`, notBy: []string{`notify {"user_id": 1, "status": "here"}`},
	}, {
		earlier: `POST /orders/17/status {"status": "held"}`, by: []string{`POST /orders/17/status {"status": "open"}`},
	}, {
		earlier: `POST /tickets {"text": "a", "status": "open"}`, notBy: []string{`POST /tickets {"text": "a", "status": "closed"}`},
	}, {
		earlier: `create_payment {"order_id": 1, "status": "held"}`, notBy: []string{`create_payment {"order_id": 1, "status": "paid"}`},
	}} {
		earlier := NewDone(parse(row.earlier), []byte(row.result))
		for _, later := range slices.Concat(row.by, row.notBy) {
			if got, want := takesBack(parse(later), earlier), slices.Contains(row.by, later); got != want {
				t.Errorf("%s is taken back by %s: got %t", row.earlier, later, got)
			}
		}
	}
}
