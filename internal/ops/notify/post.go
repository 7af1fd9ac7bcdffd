package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config"
)

// maxSlackText is Slack's limit for the text of a block.
const maxSlackText = 3000

var errNoHook = errors.New("its receiver is not in this gateway's config")

// post sends one webhook. Its errors leave out the URL, which may be a credential.
func (n *Notifier) post(ctx context.Context, hook config.Hook, d delivery) error {
	body, err := encode(hook, d.Notice)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(hook.URL.Reveal()), bytes.NewReader(body))
	if err != nil {
		return errors.New("its receiver's URL is not valid")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "toolgw")
	request.Header.Set("Webhook-Id", d.ID)
	request.Header.Set("Webhook-Timestamp", timestamp)
	if hook.Secret != nil {
		mac := hmac.New(sha256.New, hook.Secret)
		mac.Write(append([]byte(d.ID+"."+timestamp+"."), body...))
		request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	response, err := n.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("its receiver answered %d", response.StatusCode)
	}
	return nil
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackMessage struct {
	Text   string       `json:"text"`
	Mrkdwn bool         `json:"mrkdwn"`
	Blocks []slackBlock `json:"blocks"`
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// encode returns a webhook's body. Slack gets plain text only, so that an agent's arguments can
// neither mention people nor disguise a link.
func encode(hook config.Hook, notice Notice) ([]byte, error) {
	lenient := json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if !hook.Slack {
		return json.Marshal(notice, lenient)
	}
	data := notice.Data
	message := slackMessage{Text: slackEscaper.Replace(data.Summary)}
	for _, text := range []string{data.Summary, string(data.Args), data.Command} {
		text = slackEscaper.Replace(text)
		if len(text) > maxSlackText {
			text = strings.ToValidUTF8(text[:maxSlackText-3], "") + "…"
		}
		if text != "" && text != "null" {
			message.Blocks = append(message.Blocks, slackBlock{"section", slackText{"plain_text", text}})
		}
	}
	return json.Marshal(message, lenient)
}
