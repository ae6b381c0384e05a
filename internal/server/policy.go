package server

import "quad/internal/controller"

// policyRoutes is the routes for accounts, limits, reservations and reports.
func policyRoutes(*controller.Controller) []*route { return nil }
