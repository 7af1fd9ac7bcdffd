// Charges a card once with stripe-node: charge.mjs URL SDK_RETRIES OWN_RETRIES
import Stripe from "stripe";

const [url, sdkRetries, ownRetries] = process.argv.slice(2);
const { hostname: host, port } = new URL(url);
const stripe = new Stripe("sk_test_everyday", { host, port, protocol: "http", timeout: 2000, maxNetworkRetries: Number(sdkRetries) });

for (let attempt = 0; attempt <= Number(ownRetries); attempt++) {
  try {
    await stripe.charges.create({ amount: 4000, currency: "eur", customer: "cus_17" });
    console.log("done");
    break;
  } catch (error) {
    console.error(error.message);
  }
}
