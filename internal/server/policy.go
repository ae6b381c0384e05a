package server

import (
	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/controller"
)

// policyRoutes is the routes for accounts, limits, reservations and reports. The
// records themselves say who may change them, so the controller checks that.
func policyRoutes(c *controller.Controller) []*route {
	return []*route{
		unary(api.GetRecords, auth.Reader, c.GetRecords),
		unary(api.ChangeRecords, auth.Delegate, c.ChangeRecords),
		unary(api.GetShares, auth.Reader, c.GetShares),
		stream(api.ListPriorities, auth.Reader, c.ListPriorities),
		unary(api.Why, auth.Reader, c.Why),
		unary(api.SumUsage, auth.Reader, c.SumUsage),
		unary(api.GetCondoReport, auth.Reader, c.GetCondoReport),
		unary(api.GetStatistics, auth.Reader, c.GetStatistics),
		unary(api.ResetStatistics, auth.Delegate, c.ResetStatistics),
	}
}
