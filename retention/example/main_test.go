package main

func Example() {
	main()
	// Output:
	// Retention: 1 message and 0 deliveries were deleted.
	// Content was dropped from 1 message.
	// 2 messages were archived first.
	// 1 overdue item was kept by a hold.
	// notes: 1 message, 0 deliveries (done, and last active before 2026-03-03T00:00:00.000Z)
	// content: 1 message (done, and last active before 2026-05-25T00:00:00.000Z)
	// archived message 3: from the winter
	// archived message 2: from last week
}
