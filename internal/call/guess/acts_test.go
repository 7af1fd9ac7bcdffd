package guess

import "testing"

func TestActs(t *testing.T) {
	for want, calls := range map[bool][]string{
		true: {
			"GET /sendMessage", "GET /bot123:abc/sendMessage?chat_id=1", "GET /sendsms.php", "GET /sms/send/15550100", "GET /%73end",
			"PUT /blob?comp=appendblock", "GET /api?action=pay", "GET /api?action=%70ay", "GET /?Action=SendMessage", "GET /cart?add=7",
			"GET /orders/7/refund", "GET /chat.postMessage", "PUT /lists/7:append", "GET /get_or_create", "DELETE /queue/7?notify=true",
			"GET /cart/add-item", "GET /transfer?to=7", "GET /createdatabase", "send_email",
		},
		false: {
			"GET /", "GET /payments", "GET /payments/7", "GET /refund/17", "GET /post/17", "GET /messages?sender=ann", "GET /addresses",
			"GET /getSendQuota", "GET /search?q=how+to+send+money", "GET /refunds?charge=ch_1", "GET /issues?sort=created&order=asc",
			"PUT /blob?comp=block", "GET /addons", "GET /payload", "GET /store/7", "DELETE /orders/7", "get_refund",
		},
	} {
		for _, text := range calls {
			if Acts(parse(text)) != want {
				t.Errorf("Acts(%s) is %t", text, !want)
			}
		}
	}
}
