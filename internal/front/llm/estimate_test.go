package llm_test

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit/modeltest"
)

func TestEstimateHoldsDenseTextAtATokenAByte(t *testing.T) {
	noise := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	spell := func(alphabet string, wordLength int) string {
		var b strings.Builder
		for i, n := range noise {
			if b.WriteByte(alphabet[int(n)%len(alphabet)]); (i+1)%wordLength == 0 {
				b.WriteByte(' ')
			}
		}
		return b.String()
	}
	const letters = "abcdefghijklmnopqrstuvwxyz"
	for name, prompt := range map[string]string{
		"base64": base64.StdEncoding.EncodeToString(noise), "hex": hex.EncodeToString(noise), "digits": spell("0123456789", 3),
		"letters": spell(letters, 3000), "short words": spell(letters, 4), "mixed case": spell(letters+strings.ToUpper(letters), 3),
		"punctuation": spell("!#$%&*+,-./:;", 9), "Chinese": strings.Repeat("潮", 1000), "one long word": strings.Repeat("tide", 750),
	} {
		t.Run(name, func(t *testing.T) {
			want(t, start(t, budget("3000/day"), new(modeltest.Provider)).post(chatPath, text(prompt[:3000])), 429, "never allows")
		})
	}
}

func TestEstimateLetsOrdinaryPromptsThrough(t *testing.T) {
	const (
		prose = "The harbour master said that the tide would turn before noon, and that every boat should be back by then. "
		code  = `for _, boat := range harbour.mooredBoats {\n        boat.checkLines(waterLevel)\n    }\n`
	)
	image := `{"type":"image_url","image_url":{"url":"` + strings.Repeat("A/", 1<<16) + `"}}`
	for _, c := range [][2]string{
		{chatPath, text(strings.Repeat(prose, 65))}, // about 1,500 tokens
		{messagesPath, text(strings.Repeat(code, 55))},
		{chatPath, say(1400, "")},
		{chatPath, `{"model":"small","max_tokens":100,"messages":[{"content":[` + image + `]}]}`},
		{"/v1/embeddings", `{"model":"small","input":[` + strings.Repeat("12345,", 2500) + `1]}`},
	} {
		provider := new(modeltest.Provider)
		want(t, start(t, budget("3000/month"), provider).post(c[0], c[1], "Want: 9000"), 200, "usage")
		if billed := provider.Billed.Load(); billed > 3000 {
			t.Errorf("%.80s: billed %d of 3000", c[1], billed)
		}
	}
}
