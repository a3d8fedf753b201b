package frameworks

import (
	"net/http"

	"github.com/labstack/echo/v5"
)

// Echo puts the middleware around the router. Under echo.WrapMiddleware a handler's error is
// written only after the middleware has returned, so breakers and refund_on would take it for a 200.
func Echo(limit func(http.Handler) http.Handler) http.Handler {
	router := echo.New()
	router.GET("/orders/:id", func(c *echo.Context) error {
		if c.Param("id") != "7" {
			return echo.ErrNotFound
		}
		return c.String(http.StatusOK, "order 7")
	})
	return limit(router)
}
