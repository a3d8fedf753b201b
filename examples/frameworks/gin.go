package frameworks

import (
	"net/http"

	"github.com/gin-gonic/gin"
)

// Gin puts the middleware around the engine. Gin's own middleware writes past a wrapped
// ResponseWriter, which would hide each response's status from breakers and refund_on.
func Gin(limit func(http.Handler) http.Handler) http.Handler {
	router := gin.New()
	router.GET("/orders/:id", func(c *gin.Context) {
		if c.Param("id") != "7" {
			c.Status(http.StatusNotFound)
			return
		}
		c.String(http.StatusOK, "order 7")
	})
	return limit(router)
}
