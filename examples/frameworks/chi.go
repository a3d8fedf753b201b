package frameworks

import (
	"io"
	"net/http"

	"github.com/go-chi/chi/v5"
)

// Chi uses the middleware as it is. Leave out chi's RealIP, which believes any client's headers.
func Chi(limit func(http.Handler) http.Handler) http.Handler {
	router := chi.NewRouter()
	router.Use(limit)
	router.Get("/orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		if chi.URLParam(r, "id") != "7" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "order 7")
	})
	return router
}
